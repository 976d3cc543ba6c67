"""Which experts the CPU can compute in the GPU's place, with the same bits."""

from ouzel import _native as native
from ouzel.backends.cpu.lowering import lower_experts
from ouzel.graph import Stack, nodes

_REFINED_TYPES = {"AFFINE6"}  # for which the CPU keeps more than 8 bits of each activation


def experts_for_cpu(
    op: nodes.Experts, layer: int, kernels: native.Kernels
) -> native.Experts | None:
    if not (kernels.has_fma and all(map(_rounds_alike, op.stacks)) and op.down.outputs % 4 == 0):
        return None
    widths_only = [native.Value(native.Arena.ROWS, 0, t.width) for t in op.inputs + op.outputs]
    return lower_experts(kernels, op, widths_only, layer)


def _rounds_alike(stack: Stack) -> bool:
    """Only products of 8-bit integers do: tensor cores add floats in an order of their own."""
    kind = stack[0].type
    return kind.block_values > 1 and not stack.is_transposed and kind.name not in _REFINED_TYPES
