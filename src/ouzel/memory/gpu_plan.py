"""How two budgets are divided: the GPU's as a CPU's would be, and RAM for what the GPU lacks."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from ouzel.memory.inventory import Inventory, PageKind
from ouzel.memory.plan import (
    AMPLE_ROWS,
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

# Of a pool in RAM: for experts on their way up or down, and for the slots that the GPU keeps empty.
TRANSIT_SLOTS = 48


def needs_on_gpu(
    inventory: Inventory, activation_bytes: Callable[[int, int], int], fixed_bytes: int
) -> Needs:
    """The activations include the logits. The GPU holds the trunk from its end."""
    backward = replace(inventory, tiles=inventory.tiles[::-1])
    return Needs(backward, activation_bytes, 0, fixed_bytes, option="gpu_memory")


def needs_beside_gpu(needs: Needs) -> Needs:
    """Of the state, RAM has only the lists of tokens."""
    page_bytes = PAGE_LIST_BYTES + needs.inventory.page_bytes[PageKind.FULL]
    share = PAGE_LIST_BYTES / page_bytes
    return replace(needs, activation_bytes=lambda *_: 0, kv_share=share, always_streams=True)


@dataclass(frozen=True)
class GpuPlan(Plan):
    """Its own figures are those of RAM."""

    gpu: Plan
    most_gpu_bytes: float = math.inf  # that the card could give

    @property
    def gpu_budget_bytes(self) -> int:
        return self.gpu.budget_bytes

    def layout(self, step: StepSize, kv_bytes: int, borrowed_bytes: int = 0) -> Layout | None:
        """RAM goes to slots for transit, then to the trunk, and then to experts."""
        needs, inventory = self.needs, self.needs.inventory
        spare = needs.usable_bytes(self.budget_bytes) - needs.working_bytes(step, kv_bytes)
        spare -= borrowed_bytes + inventory.ring_bytes
        layout = self.gpu.layout(step, kv_bytes)
        if layout is None or spare < needs.fewest_slots_bytes:
            return None

        transit = [min(count, TRANSIT_SLOTS) for count in inventory.expert_counts.values()]
        slots = needs.more_slots(needs.fewest_slots, transit, spare - needs.fewest_slots_bytes)
        spare -= needs.slots_bytes(slots)
        tiles = bisect_right(inventory.trunk_bytes, spare) - 1
        tiles = min(tiles, len(inventory.tiles) - layout.resident_tiles)
        spare -= inventory.trunk_bytes[tiles]
        # Pinning is slow, so there is room for what the largest step would push off the GPU.
        crowded = self.gpu.layout(StepSize(MAX_ROWS, step.output_rows, 0), kv_bytes)
        most = self._slots_below(crowded.slots if crowded else tuple(needs.fewest_slots))
        slots = needs.more_slots(slots, most, spare)
        return layout._replace(pinned_tiles=tiles, pinned_slots=slots)

    def spending(self, layout: Layout, kv_bytes: int, heap_bytes: int = 0) -> Spending:
        pinned = Layout(0, layout.pinned_tiles, layout.pinned_slots)
        trunk = self.needs.inventory.trunk_bytes[layout.pinned_tiles]
        spending = super().spending(pinned, self.needs.own_bytes(kv_bytes), heap_bytes)
        return spending._replace(trunk=trunk + self.needs.inventory.ring_bytes)

    def spare_bytes(self, kv_bytes: int, heap_bytes: int) -> int:
        in_ram = super().spare_bytes(kv_bytes, heap_bytes)
        return min(in_ram, self.gpu.spare_bytes(kv_bytes, 0))

    def larger_budgets(self, context: int) -> str:
        if self.gpu.needs.smallest_budget(context) > self.most_gpu_bytes:
            return also("device", "cpu")
        return super().larger_budgets(context) + self.gpu.larger_budgets(context)

    def ample_rows(self, rows: int, layout: Callable[[int], Layout | None]) -> int:
        """A GPU gains from every further row, as long as no weight has to go for it."""
        ample = layout(AMPLE_ROWS)
        assert ample is not None

        def is_too_many(rows: int) -> bool:
            other = layout(rows)
            has_tiles = other is not None and other.resident_tiles == ample.resident_tiles
            return not (has_tiles and self.holds_everything(other))

        return AMPLE_ROWS + bisect_left(range(AMPLE_ROWS + 1, rows + 1), True, key=is_too_many)

    def holds_everything(self, layout: Layout | None) -> bool:
        """On the GPU and in RAM together."""
        if layout is None:
            return False
        counts, wanted = self.needs.inventory.expert_counts, self._slots_below(layout.slots)
        pools = zip(counts.values(), layout.slots, layout.pinned_slots, wanted, strict=True)
        has_experts = all(up == count or down >= enough for count, up, down, enough in pools)
        tiles = layout.resident_tiles + layout.pinned_tiles
        return has_experts and tiles == len(self.needs.inventory.tiles)

    def _slots_below(self, gpu_slots: tuple[int, ...]) -> list[int]:
        """So many in RAM hold every expert that the GPU does not."""
        pools = zip(self.needs.inventory.expert_counts.values(), gpu_slots, strict=True)
        return [min(count, count - slots + TRANSIT_SLOTS) for count, slots in pools]


def make_gpu_plan(
    ram: Plan, needs: Needs, budget_bytes: int, context: int | None, longest_context: int
) -> GpuPlan:
    gpu = make_plan(needs, budget_bytes, context, longest_context)
    context = min(ram.context, gpu.context)
    return GpuPlan(**vars(replace(ram, context=context)), gpu=gpu)
