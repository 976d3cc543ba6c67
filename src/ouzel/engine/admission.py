"""Which sequences hold state, and what has to give way for them."""

import weakref
from collections import deque

from ouzel.engine.caching import PromptCache
from ouzel.engine.caching.conversations import NOTABLE_TOKENS
from ouzel.engine.enforcement import Enforcer
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import State, shared_length
from ouzel.errors import OuzelError
from ouzel.memory import Ledger

# Room for so much of an answer is set aside at its start. Agents ask for 32,000 and use far less.
_ANSWER_TOKENS = 1024


class Admission:
    """The oldest sequence can always finish. When room runs out, the newest goes back to wait."""

    def __init__(self, ledger: Ledger, cache: PromptCache, enforcer: Enforcer) -> None:
        self._plan = ledger.plan
        self._cache = cache
        self._enforcer = enforcer
        # Held weakly, as callers may come and go many times during one step.
        self._arrived: deque[weakref.ref[Sequence]] = deque()
        self._waiting: list[Sequence] = []
        self.running: dict[Sequence, State] = {}  # the oldest first
        self.sets_bookmarks = True

    def submit(self, sequence: Sequence) -> None:
        """Any thread may call this at any time."""
        self._arrived.append(weakref.ref(sequence))

    def has_room(self, positions: int) -> bool:
        """Whether a state this long, which is no sequence's, fits beside those that are running."""
        return self._spare_bytes([*self.running], 0, self._plan.needs.state_bytes(positions)) >= 0

    def retire(self) -> None:
        """Let go of the sequences that are over."""
        for sequence in [sequence for sequence in self.running if sequence.is_over]:
            self._stop(sequence)

    def close(self) -> None:
        """What the running sequences have done still goes to the store."""
        for sequence in list(self.running):
            self._stop(sequence)

    def evict(self) -> None:
        """Make sure that each running sequence can take its next step."""
        while self._spare_bytes([*self.running], 0) < 0:
            newest = next(reversed(self.running))
            self._stop(newest)
            self._waiting.insert(0, newest)

    def admit(self) -> None:
        while self._arrived:
            if sequence := self._arrived.popleft()():
                self._waiting.append(sequence)
        for sequence in list(self._waiting):
            if not sequence.is_over:
                if self._follows_another(sequence):
                    continue
                spare_bytes = self._spare_bytes([*self.running, sequence], _ANSWER_TOKENS)
                if self.running and spare_bytes < 0:
                    return
                self._start(sequence)
            self._waiting.remove(sequence)

    def _start(self, sequence: Sequence) -> None:
        try:
            self._enforcer.begin(sequence)
        except OuzelError as error:
            sequence.fail(error)
            return
        if self._spare_bytes([*self.running, sequence], 0) < self._enforcer.idle_bytes:
            self._enforcer.release()
        bookmarks = set(sequence.prompt.bookmarks if self.sets_bookmarks else ())
        state = self._cache.resume(sequence.tokens[:-1], bookmarks)  # the last row gives logits
        self.running[sequence] = state
        sequence.begin(len(state.tokens))

    def _stop(self, sequence: Sequence) -> None:
        state = self.running.pop(sequence)
        sequence.is_running = False
        self._enforcer.end(sequence)
        self._cache.keep(state, sequence.prompt.is_aside)
        self._cache.save(state, [sequence.prompt_length, len(state.tokens)])

    def _follows_another(self, sequence: Sequence) -> bool:
        """Whether it had better wait for a running prompt with the same start, which is marked."""
        tokens = sequence.tokens[:-1]
        for other, state in self.running.items():
            shared = 0 if other.is_decoding else shared_length(other.tokens, tokens)
            if shared > len(state.tokens) and shared - self._cache.reach(tokens) >= NOTABLE_TOKENS:
                nearby = range(max(shared - NOTABLE_TOKENS, len(state.tokens)) + 1, shared + 1)
                if state.bookmarks.isdisjoint(nearby):
                    state.bookmarks.add(shared)
                return True
        return False

    def _spare_bytes(self, sequences: list[Sequence], ahead: int, more_bytes: int = 0) -> int:
        """What would be left if each had run so many tokens more than it has now."""
        lengths = (min(len(s.tokens) + ahead, s.longest - 1) for s in sequences)
        state_bytes = sum(map(self._plan.needs.state_bytes, lengths)) + more_bytes
        return self._plan.spare_bytes(state_bytes, self._enforcer.nbytes(sequences))
