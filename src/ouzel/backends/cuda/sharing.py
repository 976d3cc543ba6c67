"""Which experts the CPU can compute in the GPU's place, with the same bits."""

from ouzel import _native as native
from ouzel.backends.cpu.lowering import lower_experts
from ouzel.graph import nodes


def experts_for_cpu(
    op: nodes.Experts, layer: int, kernels: native.Kernels
) -> native.Experts | None:
    """Products with floats round otherwise on tensor cores, so those stay on the GPU."""
    are_quantized = (s[0].type.block_values > 1 and not s.is_transposed for s in op.stacks)
    if not (kernels.has_fma and all(are_quantized) and op.down.outputs % 4 == 0):
        return None
    widths_only = [native.Value(native.Arena.ROWS, 0, t.width) for t in op.inputs + op.outputs]
    return lower_experts(kernels, op, widths_only, layer)
