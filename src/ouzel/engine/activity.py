"""What the engine is doing now, for a live view."""

from dataclasses import dataclass

from ouzel.backends import ExpertMap
from ouzel.memory import Spending


@dataclass(frozen=True, kw_only=True)
class Activity:
    """The counts are totals since loading, so a rate is the difference between two looks."""

    experts: ExpertMap
    spending: Spending
    budget_bytes: int
    disk_bytes: int
    generated_tokens: int
    gpu_spending: Spending | None = None  # with a GPU, `spending` and `budget_bytes` are RAM's
    gpu_budget_bytes: int | None = None
