"""A machine-independent model of a step's cost, and the batch size that follows from it."""

from itertools import zip_longest

from ouzel.memory.plan import MAX_ROWS, SMALLEST_STEP, Layout, Plan, StepSize

MOST_SEQUENCES = 256

# Costs for a byte of weights on a typical laptop, where streaming it from RAM costs 1:
_READ_COST = 8  # reading it from the disk
_ROW_COST = 0.15  # multiplying one row by it
_TOLERANCE = 1.05  # fewer sequences finish sooner, and lose less when a job is stopped

_COUNTS: list[int] = sorted({round(MOST_SEQUENCES ** (i / 32)) for i in range(33)})


def step_cost(plan: Plan, layout: Layout, rows: int) -> float:
    """A step's cost in bytes of RAM traffic, if each row picks its experts at random."""
    inventory = plan.needs.inventory
    trunk_bytes, expert_bytes = inventory.visited_bytes(), inventory.expert_bytes
    tiles = min(layout.resident_tiles + layout.pinned_tiles, len(inventory.tiles))
    slots = map(sum, zip_longest(layout.slots, layout.pinned_slots, fillvalue=0))
    absent_bytes = max(0, expert_bytes - plan.needs.slots_bytes(slots))

    picked = 1 - (1 - inventory.picked_share) ** rows
    read_bytes = inventory.visited_bytes(tiles) + picked * absent_bytes
    row_bytes = trunk_bytes + inventory.picked_share * expert_bytes
    passed_bytes = trunk_bytes + picked * expert_bytes
    return passed_bytes + _READ_COST * read_bytes + _ROW_COST * rows * row_bytes


def best_count(plan: Plan, kv_bytes: int, heap_bytes: int, rows_each: float) -> int:
    """How many sequences to batch, if each holds these bytes and adds `rows_each` rows to a step.

    More of them share each read, but their KV cache takes memory from the weights.
    """

    def row_cost(count: int) -> float:
        rows = min(round(count * rows_each), MAX_ROWS)
        while True:
            step = StepSize(rows, count, count)
            if layout := plan.layout(step, count * kv_bytes, count * heap_bytes):
                return step_cost(plan, layout, rows) / rows
            if rows <= max(count, SMALLEST_STEP.rows):
                return float("inf")
            rows = max(count, rows * 3 // 4)

    costs = {count: row_cost(count) for count in _COUNTS}
    return next(count for count in _COUNTS if costs[count] <= _TOLERANCE * min(costs.values()))
