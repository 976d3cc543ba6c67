"""Chooses the rows (tokens) of the next step, and frees memory for it."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from operator import itemgetter

from ouzel.backends import Span
from ouzel.engine.admission import Admission
from ouzel.engine.chunked_prefill import PrefillChunker, StepClock, StepTiming, is_wasteful
from ouzel.engine.grammar_memory import GrammarIndex, GrammarMemory
from ouzel.engine.images import whole_rows
from ouzel.engine.prefix_cache.in_memory import PrefixCache
from ouzel.engine.prefix_cache.on_disk import DiskCache
from ouzel.engine.sequence import Sequence
from ouzel.engine.speculation.speculator import DraftSource, Speculator
from ouzel.memory import AMPLE_ROWS, MAX_ROWS, SMALLEST_STEP, Layout, Ledger, StepSize

# To prefill so many tokens again is slower than to stream the trunk that their KV cache displaces.
_COSTLY_TOKENS = 1024
_FAVOURED_CONVERSATIONS = 2  # may take all of the expert cache: a chat and a side request

# Given a limit on rows: the size of the step, and then the bytes that `Ledger.layout` adds to it.
Demand = Callable[[int], tuple[StepSize, *tuple[int, ...]]]


class Scheduler:
    def __init__(
        self, ledger: Ledger, index: GrammarIndex, disk: DiskCache | None, source: DraftSource
    ) -> None:
        self.ledger = ledger
        self._plan = ledger.plan
        self.cache = PrefixCache(ledger, disk)
        self._grammars = GrammarMemory(ledger, self.cache, index)
        self.admission = Admission(ledger, self.cache, self._grammars)
        self._running, self._images = self.admission.running, self.admission.images
        self.speculator = Speculator(ledger.plan, source)
        self._chunker = PrefillChunker()
        self._has_lost_step = self._can_shrink = False

    def expect_one_request(self) -> None:
        """Spend nothing for the sake of a next request, or of a retry."""
        self.admission.sets_checkpoints = False
        self._chunker.chunk_seconds = math.inf

    def schedule(self) -> dict[Sequence, Span]:
        """Choose the next step, and arrange memory for it."""
        self.admission.retire()
        self.admission.preempt()
        # Admit nobody right after an abort cost a step, or a run of aborts would starve the rest.
        if not (self._has_lost_step and self._running):
            self.admission.admit()
        self._has_lost_step = False
        self.speculator.clear(self._running)
        if not self._running:
            return {}
        self._favour_weights()
        pending = {sequence: self._pending(sequence) for sequence in self._running}
        short = {sequence: n for sequence, n in pending.items() if n <= SMALLEST_STEP.rows}
        is_awaited = not all(sequence.prompt.is_batched for sequence in short)
        most = self._chunker.most_rows(sum(short.values()) if is_awaited else 0)
        most = min(most, sum(pending.values()))
        shares = self._share(self.fit(most, lambda rows: self._demand(self._share(rows))))
        self._images.encode(self._positions(shares))
        if not (shares := {s: count for s, count in shares.items() if not s.is_over}):
            return {}
        self._can_shrink = sum(shares.values()) <= most  # or else an image cannot be divided
        only_decodes = all(s.is_decoding and pending[s] == 1 for s in shares)
        if only_decodes and self.speculator.source != "off":
            self._speculate(shares)
        drafts = {sequence: draft.tokens for sequence, draft in self.speculator.drafts.items()}
        size, *_ = self._demand(shares, {sequence: len(own) for sequence, own in drafts.items()})
        spans = {}
        for sequence, count in shares.items():
            kv, draft = self._running[sequence], drafts.get(sequence, [])
            tokens = sequence.tokens[len(kv.tokens) : len(kv.tokens) + count] + draft
            outputs = self._outputs(sequence, count) + len(draft)
            spans[sequence] = self._images.attach(sequence, kv.span(tokens, outputs, len(draft)))
        self.ledger.arrange(size)
        return spans

    def gives_up(self, spans: dict[Sequence, Span], timing: StepTiming) -> bool:
        """Whether to stop a step that is under way. Its rows cannot be stopped one by one."""
        unwanted = sum(len(span.tokens) for sequence, span in spans.items() if sequence.is_over)
        self._has_lost_step = is_wasteful(timing, unwanted)
        return self._has_lost_step or (self._can_shrink and self._chunker.is_too_long(timing))

    def commit(self, sequence: Sequence, span: Span, rows: int) -> None:
        self._running[sequence].commit(span, rows)
        self._images.release(sequence, span.position + rows)
        self.speculator.record_accepted(sequence, rows - 1)

    def finish_step(self, spans: dict[Sequence, Span], clock: StepClock) -> None:
        has_chunk = any(len(span.tokens) > SMALLEST_STEP.rows for span in spans.values())
        self._chunker.record(clock.timing(), has_chunk)
        for sequence in spans:
            if len((kv := self._running[sequence]).tokens) == sequence.prompt_length:
                self.cache.save(kv)  # now, since the answer may take long and never end
        drafting_seconds = clock.drafting_seconds
        self.speculator.record_times(clock.seconds() - drafting_seconds, drafting_seconds)

    def fit(self, rows: int, demand: Demand) -> int:
        """How many of these rows fit in one step. More is better: each step reads the experts."""

        def layout(rows: int) -> Layout | None:
            return self.ledger.layout(*demand(rows))

        rows = min(rows, MAX_ROWS)
        if rows > AMPLE_ROWS and self._plan.holds_everything(layout(AMPLE_ROWS)):
            return self._plan.ample_rows(rows, layout)
        if layout(rows):
            return rows
        for give_up in (self.cache.thin, self.cache.evict):
            give_up(lambda: layout(min(rows, AMPLE_ROWS)) is not None)
        if layout(fewest := min(rows, SMALLEST_STEP.rows)) is None:
            self._grammars.release()
            self.cache.make_room(lambda: layout(fewest) is not None)
        return bisect_left(range(1, rows + 1), True, key=lambda rows: layout(rows) is None)

    def _speculate(self, shares: dict[Sequence, int]) -> None:
        """Add drafts. They may shrink the expert cache, but not push resident weights to disk."""
        plain = self.ledger.layout(*self._demand(shares))
        assert plain is not None
        holds_trunk = self._plan.holds_trunk(plain)

        def fits(drafts: Mapping[Sequence, int]) -> bool:
            layout = self.ledger.layout(*self._demand(shares, drafts))
            if self._plan.holds_everything(plain):
                return self._plan.holds_everything(layout)
            return layout is not None and self._plan.holds_trunk(layout) == holds_trunk

        self.speculator.propose(shares, plain, fits)

    def _favour_weights(self) -> None:
        """Evict from the prefix cache where it displaces weights, and so slows down every step."""

        def holds_trunk(more_bytes: int = 0) -> bool:
            return self._plan.holds_trunk(self.ledger.layout(StepSize(1, 1, 1), more_bytes))

        def suits_experts() -> bool:
            """Beyond the favoured conversations, the experts get as much memory as the KV cache."""
            wanted = min(self.ledger.kv_bytes, self._plan.needs.inventory.expert_bytes)
            return len(self.cache) <= _FAVOURED_CONVERSATIONS or holds_trunk(wanted)

        self.cache.evict(suits_experts)
        if not holds_trunk():
            self._grammars.release()
            self.cache.thin(holds_trunk)
            self.cache.evict(holds_trunk, _COSTLY_TOKENS)
            for sequence, kv in self._running.items():
                while sequence.is_decoding and not holds_trunk():
                    if not kv.drop_checkpoint(_COSTLY_TOKENS):
                        break

    def _pending(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - len(self._running[sequence].tokens)

    def _outputs(self, sequence: Sequence, rows: int) -> int:
        """How many of a sequence's next rows need logits."""
        return max(0, len(self._running[sequence].tokens) + rows - sequence.first_output)

    def _share(self, rows: int) -> dict[Sequence, int]:
        """Divide rows shortest first, but give the oldest prompt half of what decoding leaves."""
        pending = {sequence: self._pending(sequence) for sequence in self._running}
        if sum(pending.values()) <= rows:
            return dict(sorted(pending.items(), key=itemgetter(1)))
        oldest = next((s for s, count in pending.items() if count > SMALLEST_STEP.rows), None)
        shares: Counter[Sequence] = Counter()
        for sequence in sorted(pending, key=pending.__getitem__):
            if oldest and pending[sequence] > SMALLEST_STEP.rows:
                shares[oldest] = min(rows // 2, pending[oldest])
                rows, oldest = rows - shares[oldest], None
            count = min(rows, pending[sequence] - shares[sequence])
            shares[sequence] += count
            rows -= count
        return {s: whole_rows(s, own) for s, own in self._positions(+shares).items()}

    def _positions(self, shares: Mapping[Sequence, int]) -> dict[Sequence, range]:
        starts = {sequence: len(self._running[sequence].tokens) for sequence in shares}
        return {s: range(start, start + shares[s]) for s, start in starts.items()}

    def _demand(
        self, shares: dict[Sequence, int], drafts: Mapping[Sequence, int] = {}
    ) -> tuple[StepSize, int, int, int]:
        rows = outputs = added = lent = on_gpu = 0
        for sequence, count in shares.items():
            drafted = drafts.get(sequence, 0)
            rows += count + drafted
            outputs += self._outputs(sequence, count) + drafted
            added += self._running[sequence].missing_bytes(count + drafted, drafted)
        if any(sequence.prompt.images for sequence in shares):
            lent, on_gpu = self._images.missing_bytes(self._positions(shares), rows, outputs)
        return StepSize(rows, outputs, outputs), added, lent, on_gpu
