"""Which sequences run, and how many of their rows make the next step."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable

from ouzel.backends import Span
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import State
from ouzel.memory import MAX_ROWS, SMALLEST_STEP, Layout, Ledger, StepSize

# When all the weights are resident, larger steps save no reading and are no faster.
_RESIDENT_ROWS = 512

# How far before a prompt's end its bookmark is. A chat's next turn parts from the prompt at the
# tokens that open the answer, since templates leave reasoning out of the history.
_BOOKMARK_TOKENS = 16

# From a number of rows to the size of a step that has at most so many, and the state that it adds.
Demand = Callable[[int], tuple[StepSize, int]]


class Scheduler:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._plan = ledger.plan
        self._waiting: deque[Sequence] = deque()
        self._running: dict[Sequence, State] = {}
        self._cached = State(ledger)  # of the last sequence to end: a chat's next turn extends it
        self.sets_bookmarks = True

    def submit(self, sequence: Sequence) -> None:
        """Any thread may call this at any time."""
        self._waiting.append(sequence)

    def schedule(self) -> dict[Sequence, Span]:
        """Choose the next step, and arrange memory for it."""
        self.retire()
        self._admit()
        if not self._running:
            return {}
        pending = sum(self._pending(sequence) for sequence in self._running)
        rows = self.fit(pending, lambda rows: self._demand(self._share(rows)))
        shares = self._share(rows)
        size, _ = self._demand(shares)
        spans = {}
        for sequence, count in shares.items():
            state = self._running[sequence]
            tokens = sequence.tokens[len(state.tokens) : len(state.tokens) + count]
            spans[sequence] = state.span(tokens, outputs=int(count == self._pending(sequence)))
        self._ledger.arrange(size)
        return spans

    def commit(self, sequence: Sequence, span: Span) -> None:
        self._running[sequence].commit(span)

    def fit(self, rows: int, demand: Demand) -> int:
        """The most rows, up to these, for one step. Each further step reads the experts again."""

        def layout(rows: int) -> Layout | None:
            size, added_bytes = demand(rows)
            return self._plan.layout(size, self._ledger.state_bytes + added_bytes)

        rows = min(rows, MAX_ROWS)
        if rows > _RESIDENT_ROWS and self._plan.holds_everything(layout(_RESIDENT_ROWS)):
            return _RESIDENT_ROWS
        if self._plan.holds_trunk(layout(rows)):
            return rows
        self.forget_prompt()  # it goes before any of the trunk does
        if layout(min(rows, SMALLEST_STEP.rows)) is None:
            for state in self._running.values():
                state.drop_bookmark()
        return bisect_left(range(1, rows + 1), True, key=lambda rows: layout(rows) is None)

    def has_room(self, positions: int, kept_bytes: int = 0) -> bool:
        """Whether a sequence this long could finish beside those that are running."""
        lengths = [positions, *(sequence.longest - 1 for sequence in self._running)]
        promised_bytes = sum(map(self._plan.needs.state_bytes, lengths))
        return promised_bytes + kept_bytes <= self._plan.most_state_bytes

    def make_way(self, positions: int) -> None:
        """Before work that cannot extend the cached prompt: keep it only if both fit."""
        if not self.has_room(positions, self._cached.nbytes):
            self.forget_prompt()

    def forget_prompt(self) -> None:
        self._cached.free()

    def retire(self) -> None:
        """Let go of the sequences that are over."""
        for sequence in [sequence for sequence in self._running if sequence.is_over]:
            self._cached.free()
            self._cached = self._running.pop(sequence)

    def _admit(self) -> None:
        while self._waiting:
            sequence = self._waiting[0]
            if not sequence.is_over:
                if not self.has_room(sequence.longest - 1):
                    return
                state, self._cached = self._cached, State(self._ledger)
                self._running[sequence] = state
                state.keep_prefix_of(sequence.tokens[:-1])  # the last row must run, for its logits
                if self.sets_bookmarks:
                    state.set_bookmark(len(sequence.tokens) - _BOOKMARK_TOKENS)
                sequence.cached_tokens = len(state.tokens)
            self._waiting.popleft()

    def _pending(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - len(self._running[sequence].tokens)

    def _share(self, rows: int) -> dict[Sequence, int]:
        """The shortest go first, so a long prompt does not hold up decoding."""
        shares = {}
        for sequence in sorted(self._running, key=self._pending):
            if count := min(rows, self._pending(sequence)):
                shares[sequence] = count
                rows -= count
        return shares

    def _demand(self, shares: dict[Sequence, int]) -> tuple[StepSize, int]:
        outputs = sum(count == self._pending(sequence) for sequence, count in shares.items())
        added = sum(self._running[sequence].missing_bytes(n) for sequence, n in shares.items())
        return StepSize(sum(shares.values()), outputs, outputs), added
