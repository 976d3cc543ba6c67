"""The loop. It has no thread of its own: whoever waits for a token runs the step, for everyone."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np

from ouzel.backends import Backend, Span
from ouzel.engine.options import Options
from ouzel.engine.results import Piece
from ouzel.engine.scheduler import Scheduler
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import State
from ouzel.errors import BudgetError, OuzelError
from ouzel.graph import Floats
from ouzel.memory import Ledger, Plan, StepSize
from ouzel.memory.sizes import format_size
from ouzel.text import Tokenizer

HEAP_BYTES = 10 << 20  # that the plan sets aside for work on text; more has to be borrowed

_GLANCE_SECONDS = 0.01  # how often a thread looks for its tokens while another runs steps


class Engine:
    def __init__(self, backend: Backend, plan: Plan, tokenizer: Tokenizer) -> None:
        self.plan = plan
        self._backend = backend
        self._tokenizer = tokenizer
        self._ledger = Ledger(plan, backend)
        self._scheduler = Scheduler(self._ledger)
        self._lock = threading.RLock()
        self._is_closed = False
        self._is_stepping = False

    def preload(self) -> None:
        """Read the trunk now, and the experts too if all of them fit."""
        layout = self._ledger.arrange(StepSize(1, 1, 1))
        self._backend.preload(experts=self.plan.holds_everything(layout), progress=lambda _: None)

    def stream(self, prompt: list[int], options: Options) -> Generator[Piece, None, None]:
        sequence = Sequence(prompt, options, self._tokenizer, self.plan.context, self._backend.name)
        try:
            self._scheduler.submit(sequence)
            while True:
                piece = self._next_piece(sequence)
                yield piece
                if piece.finish_reason:
                    return
        finally:
            sequence.is_over = True  # takes no lock: the garbage collector may be the caller

    def logits(self, tokens: list[int]) -> Floats:
        """Runs alone, so that the back end can write straight into the result."""
        result = np.empty((len(tokens), self.plan.needs.vocabulary), np.float32)
        state = State(self._ledger)

        def demand(rows: int) -> tuple[StepSize, int]:
            return StepSize(rows, rows, 0), state.missing_pages(rows)

        with self._turn():
            while not self._scheduler.has_room(len(tokens)):
                self._step()
            self._scheduler.make_way(len(tokens))
            try:
                while (done := len(state.tokens)) < len(tokens):
                    rows = self._scheduler.fit(len(tokens) - done, demand)
                    span = state.span(tokens[done : done + rows], outputs=rows)
                    self._ledger.arrange(demand(rows)[0])
                    self._backend.run([span], result[done : done + rows], lambda _: None)
                    state.commit(span)
            finally:
                state.free()
        return result

    @contextmanager
    def make_room(self, nbytes: int) -> Iterator[None]:
        """Keep the budget during work on text that takes so many bytes."""
        if nbytes <= HEAP_BYTES or self._is_closed:
            yield
            return
        with self._turn():
            if not self._ledger.can_lend(nbytes):
                self._scheduler.forget_prompt()
            if not self._ledger.can_lend(nbytes):
                raise BudgetError(
                    f"tokenizing this text may take {format_size(nbytes)}, which the budget cannot "
                    "spare; shorten the text or raise --memory",
                    self.plan.budget_bytes + nbytes,
                )
            with self._ledger.lend(nbytes):
                yield

    def close(self) -> None:
        if not self._is_closed:
            with self._turn():
                self._is_closed = True
                self._backend.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Have the back end to ourselves."""
        with self._lock:
            if self._is_closed:
                raise OuzelError("the model is closed; load it again")
            if self._is_stepping:
                raise OuzelError("a progress function cannot use the model; do that afterwards")
            self._scheduler.retire()
            yield

    def _next_piece(self, sequence: Sequence) -> Piece:
        while not sequence.pieces:
            if self._lock.acquire(timeout=_GLANCE_SECONDS):
                try:
                    with self._turn():
                        if not sequence.pieces:
                            self._step()
                finally:
                    self._lock.release()
        piece = sequence.pieces.popleft()
        if isinstance(piece, Exception):
            raise piece
        return piece

    def _step(self) -> None:
        """Advance each scheduled sequence by a chunk of its prompt, or by one token."""
        began, before = time.perf_counter(), self._backend.counters()
        spans = self._scheduler.schedule()
        try:
            logits = iter(self._run(spans) if spans else ())
        except OuzelError as error:
            for sequence in spans:
                sequence.fail(error)
            return
        after = self._backend.counters()
        for sequence, span in spans.items():
            # A span that stops short of its prompt's end has no output row.
            token = sequence.draw(next(logits)) if span.outputs else None
            sequence.cost.add(time.perf_counter() - began, before, after)
            if token is not None:
                sequence.append(token)
            self._scheduler.commit(sequence, span)

    def _run(self, spans: dict[Sequence, Span]) -> Floats:
        def report(share: float) -> None:
            for sequence, span in spans.items():
                sequence.report_progress(span.position + int(share * len(span.tokens)))
            if all(sequence.is_over for sequence in spans):
                raise OuzelError("nobody waits for this step")

        outputs = sum(span.outputs for span in spans.values())
        logits = np.empty((outputs, self.plan.needs.vocabulary), np.float32)
        self._is_stepping = True
        try:
            self._backend.run(list(spans.values()), logits, report)
            for sequence, span in spans.items():
                sequence.report_progress(span.position + len(span.tokens))
        finally:
            self._is_stepping = False
        return logits
