"""How a plan would lay a conversation out in memory. Half of it is prompt."""

from bisect import bisect_left

from ouzel.memory import AMPLE_ROWS, MAX_ROWS, Layout, Plan, StepSize

_IDLE_BYTES = 20 << 20  # of what a plan sets aside: for long texts, and for buffered reads
_MARGIN_PARTS = 500  # one of which is added, since a peak must not be underestimated
_LOADING_DRIFT_BYTES = 2 << 20


class Conversation:
    def __init__(self, plan: Plan, tokens: int) -> None:
        self._plan = plan
        self.kv_bytes = plan.needs.kv_bytes(tokens)
        self.prompt_rows = self._chunk(min(MAX_ROWS, (tokens + 1) // 2))  # of one step
        decoding, prompting = self._layout(1), self._layout(self.prompt_rows)
        assert decoding is not None
        assert prompting is not None
        self.decoding, self.prompting = decoding, prompting

    @property
    def peak_memory_bytes(self) -> int:
        nbytes = max(
            self._held_bytes(1, self.decoding),
            self._held_bytes(self.prompt_rows, self.prompting),
            self._plan.needs.loading_bytes + _LOADING_DRIFT_BYTES,
        )
        return min(nbytes + nbytes // _MARGIN_PARTS, self._plan.budget_bytes)

    def _layout(self, rows: int) -> Layout | None:
        return self._plan.layout(StepSize(rows, 1, 1), self.kv_bytes)

    def _chunk(self, most: int) -> int:
        """Much as the scheduler would choose it."""
        if most > AMPLE_ROWS and self._plan.holds_everything(self._layout(AMPLE_ROWS)):
            return self._plan.ample_rows(most, self._layout)
        return bisect_left(range(1, most + 1), True, key=lambda rows: self._layout(rows) is None)

    def _held_bytes(self, rows: int, layout: Layout) -> int:
        spending = self._plan.spending(layout, self.kv_bytes)
        working_bytes = self._plan.needs.working_bytes(StepSize(rows, 1, 1), self.kv_bytes)
        return working_bytes + spending.trunk + spending.experts - _IDLE_BYTES
