"""When a GPU may help the CPU, and how its memory is budgeted."""

from dataclasses import replace

from ouzel import _native as native
from ouzel.backends.cpu import CpuDevice
from ouzel.backends.device import HostResources, NoGpuError
from ouzel.backends.offload import verdicts
from ouzel.backends.offload.backend import OffloadBackend
from ouzel.backends.offload.gpu import LANES, Facts, Gpu, left_out_features
from ouzel.errors import BudgetError
from ouzel.graph import Program
from ouzel.kernels import find_kernels
from ouzel.memory import Inventory, Needs, Plan
from ouzel.memory.limits import SAFE_SHARE, available_bytes
from ouzel.memory.offload_plan import OffloadPlan
from ouzel.memory.process import resident_bytes
from ouzel.options import spell
from ouzel.sizes import format_size, in_mib

CHECK_BYTES = 448 << 20  # for the child process that checks a GPU, with its driver
CARD_DRIVER_BYTES = 192 << 20  # that a driver takes of a card's own memory

_LEAST_SPEEDUP = 1.1  # that is worth the memory
# A driver and the staging memory take about 256 MiB from the weights. In a smaller budget, and with
# a model that does not fit, that costs decoding more than prompts gain.
_AMPLE_BYTES = 3584 << 20


class OffloadDevice(CpuDevice):
    """Its name is that of the GPU's API."""

    is_helper = True
    _checked: Facts | None = None  # the GPU that last passed

    def may_have_hardware(self) -> bool:
        """False if it is known at once that there is at most a software renderer."""
        return True

    def require_present(self, host: HostResources) -> None:
        """Have the GPU checked against the CPU, unless it has been. Naming it skips the race."""
        self.require_checkable(host)
        threads = None if host.is_named else host.threads
        verdict = verdicts.examine(self.name, threads, takes_software=host.is_named)
        self.require_passed(verdict, host)

    def require_checkable(self, host: HostResources) -> None:
        left_out_features()
        if not host.is_named and not self.may_have_hardware():
            raise NoGpuError(f"there is no GPU for {self.name.title()}")
        if not find_kernels().has_fma:
            raise NoGpuError("this CPU has no fused multiply-add, so no GPU gives its results")
        if _spare_bytes(host) < CHECK_BYTES:
            smallest = resident_bytes() + CHECK_BYTES + (8 << 20)
            needed = f"checking the GPU takes {format_size(CHECK_BYTES)} of memory"
            raise NoGpuError(f"{needed}; give at least {spell('memory', in_mib(smallest))}")

    def require_passed(self, verdict: verdicts.Verdict, host: HostResources) -> None:
        if verdict.failure:
            failure = f"the {verdict.facts.name} failed its check: {verdict.failure}"
            is_final = verdict.has_differed_in_use
            remedy = "update its driver" if is_final else "`ouzel doctor` checks it again"
            raise NoGpuError(f"{failure}; {remedy}")
        if not host.is_named and verdict.speedup(host.threads) < _LEAST_SPEEDUP:
            raise NoGpuError(f"the {verdict.facts.name} would not make prompts faster")
        self._checked = verdict.facts

    def require_worthwhile(self, inventory: Inventory, host: HostResources) -> None:
        if not host.is_named and _spare_bytes(host) < self.least_spare_bytes(inventory, host):
            raise NoGpuError("the weights need the memory that a GPU's driver would take")

    def least_spare_bytes(self, inventory: Inventory, host: HostResources) -> int:
        """`auto` must know beforehand that a context fits: a driver's memory never comes back."""
        if host.is_named:
            return CHECK_BYTES
        kv_bytes = (
            Needs(inventory, lambda *_: 0, 0, 0).kv_bytes(host.context) if host.context else 0
        )
        return min(_AMPLE_BYTES, inventory.weight_bytes + CHECK_BYTES) + kv_bytes

    def race_speedups(self, threads: int) -> dict[str, float]:
        try:
            laps = verdicts.examine(self.name, threads, takes_software=False).races.get(threads, [])
        except NoGpuError:
            return {}
        return {lap.work: lap.with_gpu / lap.cpu for lap in laps}

    def make_backend(
        self, program: Program, inventory: Inventory, host: HostResources
    ) -> OffloadBackend:
        try:
            gpu = Gpu(self.name)  # the best that answers now, which may be another
            if not self._checked or gpu.facts.identity != self._checked.identity:
                raise NoGpuError(f"the {gpu.facts.name} is not the GPU that was checked")
            return OffloadBackend(program, inventory, host, gpu)
        except native.OffloadFailure as failure:
            raise NoGpuError(f"the GPU failed: {failure}") from None

    def ram_needs(self, needs: Needs) -> Needs:
        return replace(needs, gains_from_rows=True)

    def plan(
        self,
        ram: Plan,
        backend: OffloadBackend,
        budget_bytes: int | None,
        context: int | None,
        longest: int,
    ) -> Plan:
        if backend.facts.is_unified:
            return ram
        mirror_bytes = LANES * backend.lane_bytes
        least_bytes = CARD_DRIVER_BYTES + mirror_bytes + -mirror_bytes % (1 << 20)
        if budget_bytes and budget_bytes < least_bytes:
            raise BudgetError(
                f"the {backend.facts.name} needs more than {format_size(budget_bytes)}; "
                f"the smallest budget that works is {spell('gpu_memory', in_mib(least_bytes))}",
                least_bytes,
            )
        if (nbytes := budget_bytes or least_bytes) > backend.facts.own_bytes:
            card = f"the {backend.facts.name} has only {format_size(backend.facts.own_bytes)}"
            budget = f"{spell('gpu_memory')} is {format_size(nbytes)}"
            raise BudgetError(f"{card}, and {budget}; lower it", least_bytes)
        return OffloadPlan(
            **vars(ram),
            card_bytes=nbytes,
            driver_bytes=CARD_DRIVER_BYTES,
            mirror_bytes=mirror_bytes,
        )


def _spare_bytes(host: HostResources) -> int:
    """What the budget leaves beside this process."""
    if host.budget_bytes is None:
        return int(available_bytes() * SAFE_SHARE)
    return host.budget_bytes - resident_bytes()
