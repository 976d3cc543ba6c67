"""The machine's limits, the plan that divides a budget, and the ledger that holds to it."""

from ouzel.memory.gpu_plan import GpuPlan, make_gpu_plan, needs_beside_gpu, needs_on_gpu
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
    AMPLE_ROWS,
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
    "AMPLE_ROWS", "MAX_ROWS", "PAGE_POSITIONS", "RING_TILES", "SMALLEST_CONTEXT", "SMALLEST_STEP",
    "GpuPlan", "Inventory", "Layout", "Ledger", "Needs", "PageKind", "Plan", "Pools", "Spending",
    "StepSize", "make_gpu_plan", "make_plan", "needs_beside_gpu", "needs_on_gpu", "page_count",
    "take_inventory", "window_pages",
]  # fmt: skip
