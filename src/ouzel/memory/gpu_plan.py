"""How the budgets of a GPU and of RAM are divided. RAM holds the weights that the GPU cannot."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from ouzel.memory.inventory import Inventory, PageKind
from ouzel.memory.plan import (
    MAX_ROWS,
    PAGE_LIST_BYTES,
    Layout,
    Needs,
    Plan,
    Spending,
    StepSize,
    make_plan,
)
from ouzel.options import also

# Extra slots in each pool in RAM, for experts that are moving to or from the GPU, and to make up
# for the slots that the GPU keeps empty.
TRANSIT_SLOTS = 48
_LONG_PROMPT = 16384  # tokens. Its checkpoints may take as much memory again.


def needs_on_gpu(
    inventory: Inventory, activation_bytes: Callable[[int, int], int], fixed_bytes: int
) -> Needs:
    """What a model needs of the GPU, which holds the logits too, and the trunk from its end."""
    backward = replace(inventory, tiles=inventory.tiles[::-1])
    return Needs(backward, activation_bytes, 0, fixed_bytes, option="gpu_memory")


def needs_beside_gpu(needs: Needs) -> Needs:
    """What a model needs of RAM when a GPU computes: no activations, and no KV cache but tokens."""
    page_bytes = PAGE_LIST_BYTES + needs.inventory.page_bytes[PageKind.FULL]
    share = PAGE_LIST_BYTES / page_bytes
    needs = replace(needs, activation_bytes=lambda *_: 0, kv_share=share)
    return replace(needs, always_streams=True, gains_from_rows=True)


@dataclass(frozen=True)
class GpuPlan(Plan):
    """A plan for RAM and a GPU. Its inherited fields are about RAM, and `gpu` is the GPU's plan."""

    gpu: Plan
    most_gpu_bytes: float = math.inf  # the largest budget that the card has room for

    @property
    def gpu_budget_bytes(self) -> int:
        return self.gpu.budget_bytes

    @property
    def on_gpu(self) -> Plan:
        return self.gpu

    @property
    def periodic_bytes(self) -> int:
        return self.gpu.periodic_bytes

    def layout(
        self, step: StepSize, kv_bytes: int, borrowed_bytes: int = 0, gpu_bytes: int = 0
    ) -> Layout | None:
        """The GPU's layout, plus RAM's: transit slots first, then the trunk, and then experts."""
        needs, inventory = self.needs, self.needs.inventory
        spare = needs.usable_bytes(self.budget_bytes) - needs.working_bytes(step, kv_bytes)
        spare -= borrowed_bytes + inventory.ring_bytes
        layout = self.gpu.layout(step, kv_bytes, gpu_bytes)
        if layout is None or spare < needs.fewest_slots_bytes:
            return None

        transit = [min(count, TRANSIT_SLOTS) for count in inventory.expert_counts.values()]
        slots = needs.more_slots(needs.fewest_slots, transit, spare - needs.fewest_slots_bytes)
        spare -= needs.slots_bytes(slots)
        tiles = bisect_right(inventory.trunk_bytes, spare) - 1
        tiles = min(tiles, len(inventory.tiles) - layout.resident_tiles)
        spare -= inventory.trunk_bytes[tiles]
        # Pinning is slow, so there is room for what a long prompt would push off the GPU.
        expected_bytes = max(kv_bytes, 2 * needs.kv_bytes(min(self.context, _LONG_PROMPT)))
        crowded = self.gpu.layout(StepSize(MAX_ROWS, step.output_rows, 0), expected_bytes)
        most = self._slots_in_ram(crowded.slots if crowded else tuple(needs.fewest_slots))
        slots = needs.more_slots(slots, most, spare)
        return layout._replace(pinned_tiles=tiles, pinned_slots=slots)

    def spending(self, layout: Layout, kv_bytes: int, heap_bytes: int = 0) -> Spending:
        pinned = Layout(0, layout.pinned_tiles, layout.pinned_slots)
        trunk = self.needs.inventory.trunk_bytes[layout.pinned_tiles]
        spending = super().spending(pinned, self.needs.own_bytes(kv_bytes), heap_bytes)
        return spending._replace(trunk=trunk + self.needs.inventory.ring_bytes)

    def gpu_spending(self, layout: Layout, kv_bytes: int) -> Spending:
        return self.gpu.spending(layout, kv_bytes)

    def spare_bytes(self, kv_bytes: int, heap_bytes: int, gpu_bytes: int = 0) -> int:
        in_ram = super().spare_bytes(kv_bytes, heap_bytes)
        return min(in_ram, self.gpu.spare_bytes(kv_bytes, gpu_bytes))

    def larger_budgets(self, context: int) -> str:
        if self.gpu.needs.smallest_budget(context) > self.most_gpu_bytes:
            return also("device", "cpu")
        return super().larger_budgets(context) + self.gpu.larger_budgets(context)

    def holds_everything(self, layout: Layout | None) -> bool:
        """Whether the GPU and RAM together hold every weight."""
        if layout is None:
            return False
        counts, wanted = self.needs.inventory.expert_counts, self._slots_in_ram(layout.slots)
        pools = zip(counts.values(), layout.slots, layout.pinned_slots, wanted, strict=True)
        has_experts = all(gpu == count or ram >= enough for count, gpu, ram, enough in pools)
        tiles = layout.resident_tiles + layout.pinned_tiles
        return has_experts and tiles == len(self.needs.inventory.tiles)

    def _slots_in_ram(self, gpu_slots: tuple[int, ...]) -> list[int]:
        """How many slots each pool in RAM needs, to hold every expert that the GPU does not."""
        pools = zip(self.needs.inventory.expert_counts.values(), gpu_slots, strict=True)
        return [min(count, count - slots + TRANSIT_SLOTS) for count, slots in pools]


def make_gpu_plan(
    ram: Plan, needs: Needs, budget_bytes: int, context: int | None, longest_context: int
) -> GpuPlan:
    gpu = make_plan(needs, budget_bytes, context, longest_context)
    context = min(ram.context, gpu.context)
    return GpuPlan(**vars(replace(ram, context=context)), gpu=gpu)
