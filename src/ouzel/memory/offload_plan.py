"""The plan for a card that helps the CPU. It keeps no weights, so its share never changes."""

from dataclasses import dataclass

from ouzel.memory.plan import Layout, Plan, Spending


@dataclass(frozen=True)
class OffloadPlan(Plan):
    card_bytes: int  # the budget there
    driver_bytes: int
    mirror_bytes: int  # for the tiles and activations that are copied up

    @property
    def gpu_budget_bytes(self) -> int:
        return self.card_bytes

    def gpu_spending(self, layout: Layout, kv_bytes: int) -> Spending:
        return Spending(self.driver_bytes, 0, 0, 0, activations=self.mirror_bytes)
