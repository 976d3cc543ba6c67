"""The loop. It has no thread of its own: whoever waits for a token runs the step, for everyone."""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import numpy as np

from ouzel.backends import Backend, Counters, Span
from ouzel.engine.options import Options
from ouzel.engine.results import Piece
from ouzel.engine.scheduler import Scheduler
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import State
from ouzel.errors import BudgetError, OuzelError
from ouzel.graph import Floats
from ouzel.memory import Ledger, Plan, StepSize
from ouzel.memory.process import release_free_memory
from ouzel.memory.sizes import format_size
from ouzel.text import Tokenizer

HEAP_BYTES = 10 << 20  # that the plan sets aside for work on text; more has to be borrowed

_GLANCE_SECONDS = 0.01  # how often a thread looks for its tokens while another runs steps
_NOTABLE_BYTES = 1 << 30  # of weights to load: enough of a wait to explain
_UNTRIMMED_BYTES = 1 << 20  # of work on text, which is not worth a trim of the heap


class Engine:
    def __init__(self, backend: Backend, plan: Plan, tokenizer: Tokenizer) -> None:
        self.plan = plan
        self._backend = backend
        self._tokenizer = tokenizer
        self._ledger = Ledger(plan, backend)
        self.scheduler = Scheduler(self._ledger)
        self._lock = threading.RLock()
        self._heap_lock = threading.Lock()
        self._refusal: str | None = None  # why there can be no more work
        self._is_stepping = False
        _open_engines.add(self)

    def preload(self) -> None:
        """Read the trunk now, and the experts too if all of them fit."""
        with self._turn():
            fits = self.plan.holds_everything(self._ledger.arrange(StepSize(1, 1, 1)))
            if fits and (nbytes := self.plan.needs.inventory.weight_bytes) > _NOTABLE_BYTES:
                logging.getLogger("ouzel").info("loading %s of weights", format_size(nbytes))
            self._backend.preload(experts=fits, progress=self._require_open)

    def stream(
        self, prompt: list[int], options: Options, *, is_chat: bool = False
    ) -> Generator[Piece, None, None]:
        sequence = Sequence(
            prompt, options, self._tokenizer, self.plan.context, self._backend.name, is_chat=is_chat
        )
        try:
            self.scheduler.submit(sequence)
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
            return StepSize(rows, rows, 0), state.missing_bytes(rows)

        with self._turn():
            while not self.scheduler.has_room(len(tokens)):
                self._step()
            self.scheduler.make_way(len(tokens))
            try:
                while (done := len(state.tokens)) < len(tokens):
                    rows = self.scheduler.fit(len(tokens) - done, demand)
                    span = state.span(tokens[done : done + rows], outputs=rows)
                    self._ledger.arrange(demand(rows)[0])
                    self._backend.run([span], result[done : done + rows], self._require_open)
                    state.commit(span)
            finally:
                state.free()
        return result

    def counters(self) -> Counters:
        with self._turn():
            return self._backend.counters()

    @contextmanager
    def make_room(self, nbytes: int) -> Iterator[None]:
        """Keep the budget during work on text that takes so many bytes."""
        if nbytes <= HEAP_BYTES or self._refusal:
            with self._heap_lock:  # the allowance is for one thread at a time
                yield
                if nbytes > _UNTRIMMED_BYTES:
                    release_free_memory()
            return
        with self._turn():
            if not self._ledger.can_lend(nbytes):
                self.scheduler.forget_prompt()
            if not self._ledger.can_lend(nbytes):
                raise BudgetError(
                    f"tokenizing this text may take {format_size(nbytes)}, which the budget cannot "
                    "spare; shorten the text or raise --memory",
                    self.plan.budget_bytes + nbytes,
                )
            with self._ledger.lend(nbytes):
                yield

    def close(self) -> None:
        """Stops a step that another thread is running."""
        self._refusal = self._refusal or "the model is closed; load it again"
        with self._lock:
            if self in _open_engines and not self._is_stepping:
                _open_engines.remove(self)
                self._backend.close()

    def disown(self) -> None:
        """In the child of a fork, where the locks may be held by threads that do not exist."""
        self._refusal = "a model does not survive a fork; load it in the child process"
        self._lock, self._heap_lock = threading.RLock(), threading.Lock()
        _open_engines.remove(self)
        self._backend.disown()

    def _require_open(self, share: float = 0) -> None:
        if self._refusal:
            raise OuzelError(self._refusal)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Have the back end to ourselves."""
        with self._lock:
            self._require_open()
            if self._is_stepping:
                raise OuzelError("a progress function cannot use the model; do that afterwards")
            self.scheduler.retire()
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
        spans = self.scheduler.schedule()
        try:
            logits = iter(self._run(spans) if spans else ())
        except OuzelError as error:
            for sequence in spans:
                sequence.fail(error)
            return
        spent = self._backend.counters().since(before)
        for sequence, span in spans.items():
            # A span that stops short of its prompt's end has no output row.
            token = sequence.draw(next(logits)) if span.outputs else None
            sequence.cost.add(time.perf_counter() - began, spent)
            if token is not None:
                sequence.append(token)
            self.scheduler.commit(sequence, span)

    def _run(self, spans: dict[Sequence, Span]) -> Floats:
        def report(share: float) -> None:
            self._require_open()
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


_open_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _end_all(ending: Callable[[Engine], None]) -> None:
    for engine in list(_open_engines):
        ending(engine)


# Python kills a daemon thread as it takes the GIL at exit, which native code does not survive.
atexit.register(_end_all, Engine.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _end_all(Engine.disown))
