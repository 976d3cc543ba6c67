"""The machine's limits, the plan that divides a budget, and the ledger that holds to it."""

from ouzel.memory.inventory import (
    PAGE_POSITIONS,
    RING_TILES,
    Inventory,
    PageKind,
    page_count,
    take_inventory,
    window_pages,
)
from ouzel.memory.ledger import Ledger, Pools
from ouzel.memory.plan import (
    MAX_ROWS,
    SMALLEST_CONTEXT,
    SMALLEST_STEP,
    Layout,
    Needs,
    Plan,
    Spending,
    StepSize,
    make_plan,
)

__all__ = [
    "MAX_ROWS", "PAGE_POSITIONS", "RING_TILES", "SMALLEST_CONTEXT", "SMALLEST_STEP",
    "Inventory", "Layout", "Ledger", "Needs", "PageKind", "Plan", "Pools", "Spending", "StepSize",
    "make_plan", "page_count", "take_inventory", "window_pages",
]  # fmt: skip
