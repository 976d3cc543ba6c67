"""Which models run on an NVIDIA GPU, and how its memory is budgeted."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ouzel.backends.cuda.driver import find_gpu, require_driver
from ouzel.backends.device import Device, GpuBandwidths, HostResources
from ouzel.errors import BudgetError
from ouzel.graph import Op, Program, nodes
from ouzel.memory import SMALLEST_CONTEXT, GpuPlan, Inventory, Needs, Plan
from ouzel.memory.gpu_plan import make_gpu_plan, needs_beside_gpu, needs_on_gpu
from ouzel.memory.inventory import tile_rows
from ouzel.options import spell
from ouzel.sizes import format_size

if TYPE_CHECKING:  # `auto` imports this file on every machine, and the rest would cost memory
    from ouzel.backends.cuda.backend import CudaBackend

_SAFE_SHARE = 0.9  # of the GPU's free memory, when no budget is given
_SPARE_BYTES = 12 << 20  # of a budget, that measuring the bandwidths leaves free
_MOST_KEY_SIZE = 256


class CudaDevice(Device):
    name = "cuda"
    ops = frozenset({
        nodes.Add, nodes.AddToStreams, nodes.Attend, nodes.AttendBlocks, nodes.AttendLatent,
        nodes.CacheLatent, nodes.CausalConv1d, nodes.CompressKv, nodes.Embed, nodes.EmbedNgrams,
        nodes.Experts, nodes.Gate, nodes.GatedDeltaRule, nodes.HashNgrams, nodes.HeadMatmul,
        nodes.HyperConnection, nodes.IndexerTopK, nodes.Join, nodes.KimiDeltaAttention,
        nodes.MatchStreams, nodes.Matmul, nodes.MixStreams, nodes.MultiplyAdd, nodes.NormStreams,
        nodes.OutputRows, nodes.Prefetch, nodes.RmsNorm, nodes.Rope, nodes.Rotation, nodes.Route,
        nodes.Scale, nodes.SelectiveScan, nodes.Sinkhorn, nodes.SoftCap, nodes.Split,
        nodes.TokenShift, nodes.AttendRelative, nodes.AttendResiduals, nodes.ClipNorm,
        nodes.DynamicConv1d, nodes.LinearConv1d,
    })  # fmt: skip

    def require_present(self, host: HostResources) -> None:
        require_driver()

    def make_backend(
        self, program: Program, inventory: Inventory, host: HostResources
    ) -> "CudaBackend":
        from ouzel.backends.cuda.backend import CudaBackend

        return CudaBackend(program, inventory, find_gpu(), host.mirrors, host.threads)

    def ram_needs(self, needs: Needs) -> Needs:
        return needs_beside_gpu(needs)

    def plan(
        self,
        ram: Plan,
        backend: "CudaBackend",
        budget_bytes: int | None,
        context: int | None,
        longest: int,
    ) -> GpuPlan:
        gpu = backend.gpu
        held_bytes, free_bytes = gpu.held_bytes(), gpu.free_bytes
        most_bytes = held_bytes + free_bytes
        given_bytes = budget_bytes or held_bytes + int(free_bytes * _SAFE_SHARE)
        scarcity = f"the {gpu.name} has only {format_size(most_bytes)} free"
        fixed_bytes = held_bytes + backend.gpu_bytes(ram.budget_bytes)
        needs = needs_on_gpu(ram.needs.inventory, backend.activation_bytes, fixed_bytes)
        try:
            plan = make_gpu_plan(ram, needs, given_bytes, context, longest)
        except BudgetError as error:
            if (nbytes := error.smallest_bytes) > most_bytes:
                remedy = f"lower {spell('context')}, " if context else ""
                raise BudgetError(
                    f"{scarcity}, and this model needs {format_size(nbytes)} there; "
                    f"{remedy}close other programs that use it, or use {spell('device', 'cpu')}",
                    nbytes,
                ) from None
            if budget_bytes:
                raise
            raise BudgetError(f"{scarcity}, so {error}", nbytes) from None
        if given_bytes > most_bytes:
            raise BudgetError(
                f"{scarcity}, and {spell('gpu_memory')} is {format_size(given_bytes)}; lower it",
                needs.smallest_budget(context or min(SMALLEST_CONTEXT, longest)),
            )
        return replace(plan, most_gpu_bytes=most_bytes)

    def measure_bandwidths(self, budget_bytes: int | None = None) -> GpuBandwidths:
        gpu = find_gpu()
        room = budget_bytes - gpu.held_bytes() if budget_bytes else gpu.free_bytes
        return GpuBandwidths(gpu.name, *gpu.bandwidths(max(0, room - _SPARE_BYTES)))

    def used_gpu_bytes(self) -> int | None:
        return find_gpu().used_bytes()

    def _exceeded_limit(self, op: Op) -> str | None:
        from ouzel.backends.cuda.attention import MOST_SOURCES

        match op:
            case nodes.LinearAttention() if op.key_size > _MOST_KEY_SIZE:
                return f"recurrent keys of over {_MOST_KEY_SIZE} values"
            case nodes.AttendLatent() if len(op.sources) > MOST_SOURCES:
                return f"attention over more than {MOST_SOURCES} caches"
            case nodes.HeadMatmul(is_transposed=True, matrices=(first, *_)):
                return "heads of over one tile" if first.shape[0] > tile_rows(first) else None
        return None


DEVICE = CudaDevice()
