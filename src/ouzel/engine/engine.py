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

from ouzel.backends import Backend, Counters, Picks, Span
from ouzel.engine.activity import Activity
from ouzel.engine.caching import PromptStore
from ouzel.engine.devices import gpu_budget_of
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.options import Options, require_integer
from ouzel.engine.pace import Timing
from ouzel.engine.prompts import Prompt
from ouzel.engine.results import Piece
from ouzel.engine.scheduler import Scheduler
from ouzel.engine.sequence import Sequence
from ouzel.engine.speculation import DraftSource, write_drafts
from ouzel.engine.state import State
from ouzel.errors import BudgetError, OuzelError
from ouzel.graph import Floats
from ouzel.memory import Ledger, Plan, StepSize
from ouzel.memory.arrays import step_array
from ouzel.memory.process import release_free_memory
from ouzel.sizes import format_size
from ouzel.tokenizer import Tokenizer
from ouzel.tracing import Recorder

_GLANCE_SECONDS = 0.01  # how often a thread looks for its tokens while another runs steps
_NOTABLE_BYTES = 1 << 30  # of weights to load: enough of a wait to explain
_UNTRIMMED_BYTES = 1 << 20  # of work on text, which is not worth a trim of the heap


class _GivenUpError(Exception):
    """Stops a step, which the scheduler then plans again."""


class Engine:
    def __init__(
        self,
        backend: Backend,
        files: ModelFiles,
        plan: Plan,
        tokenizer: Tokenizer,
        heap_bytes: int,
        store: PromptStore | None = None,
        recorder: Recorder | None = None,
        drafts: DraftSource = "off",
    ) -> None:
        """The plan sets `heap_bytes` aside for work on text. More has to be borrowed."""
        self.plan = plan
        self._backend = backend
        self._files = files
        self._tokenizer = tokenizer
        self._heap_bytes = heap_bytes
        self._ledger = Ledger(plan, backend)
        self.scheduler = Scheduler(self._ledger, tokenizer, store, drafts)
        self._admission = self.scheduler.admission
        self._lock = threading.RLock()
        self._heap_lock = threading.Lock()
        self._borrowers: set[int] = set()  # the threads that wait to borrow memory
        self._refusal: str | None = None  # why there can be no more work
        self._is_stepping = False
        self._generated_tokens = 0
        self._map_lock = threading.Lock()  # keeps the back end and the files open for a look
        self.work = Counters()  # up to a moment ago
        self._recorder = recorder
        # A model that is dropped without being closed leaves its trace too.
        self._when_dropped = weakref.finalize(self, _save_trace, recorder, plan)
        self._when_dropped.atexit = False  # `close` comes then, which waits for the step
        _open_engines.add(self)

    @property
    def is_stale(self) -> bool:
        """Whether a file of the open model was written to, or its path names another file or none.

        Loading again then gives what is there now. This does not wait for the step that is running.
        """
        with self._map_lock:
            return not self._refusal and self._files.is_stale

    def preload(self) -> None:
        """Read the trunk now, and the experts too if all of them fit."""
        with self._turn():
            fits = self.plan.holds_everything(self._ledger.arrange(StepSize(1, 1, 1)))
            if fits and (nbytes := self.plan.needs.inventory.weight_bytes) > _NOTABLE_BYTES:
                logging.getLogger("ouzel").info("loading %s of weights", format_size(nbytes))
            with self._files.explaining_failures():
                self._backend.preload(experts=fits, progress=self._require_open)
            self._files.check()
            self.work = self._backend.counters()

    def stream(self, prompt: Prompt, options: Options) -> Generator[Piece, None, None]:
        sequence = self.submit(prompt, options)
        try:
            while True:
                piece = self._next_piece(sequence)
                yield piece
                if piece.finish_reason:
                    return
        finally:
            sequence.is_over = True  # takes no lock: the garbage collector may be the caller

    def submit(self, prompt: Prompt, options: Options) -> Sequence:
        """It never waits. Steps then add to the sequence's pieces, until it is over."""
        for token in options.logit_bias or ():
            require_integer("a token id of logit_bias", token, 0, self.plan.needs.vocabulary - 1)
        sequence = Sequence(prompt, options, self._tokenizer, self._backend.name)
        self._admission.submit(sequence)
        return sequence

    def advance(self) -> None:
        """One step, for a thread that does nothing else."""
        while self._borrowers:  # a lock is not fair
            time.sleep(_GLANCE_SECONDS)
        with self._turn():
            self._step()

    def logits(self, tokens: list[int]) -> Floats:
        """Runs alone, so that the back end can write straight into the result."""
        result = np.empty((len(tokens), self.plan.needs.vocabulary), np.float32)
        state = State(self._ledger)

        def demand(rows: int) -> tuple[StepSize, int]:
            return StepSize(rows, rows, 0), state.missing_bytes(rows)

        with self._turn():
            while not self._admission.has_room(len(tokens)):
                self._step()
            try:
                while (done := len(state.tokens)) < len(tokens):
                    rows = self.scheduler.fit(len(tokens) - done, demand)
                    span = state.span(tokens[done : done + rows], outputs=rows)
                    self._ledger.arrange(demand(rows)[0])
                    picks, out = self._blank_picks(rows), result[done : done + rows]
                    with self._files.explaining_failures():
                        self._backend.run([span], out, self._require_open, picks)
                    self._files.check()
                    self._record({state: (span, len(tokens))}, picks)
                    state.commit(span)
            finally:
                state.free()
        return result

    def counters(self) -> Counters:
        with self._turn():
            return self._backend.counters()

    def activity(self) -> Activity:
        """It does not wait for the step that is running."""
        with self._map_lock:
            self._require_open()
            experts = self._backend.expert_map()
        return Activity(
            experts=experts,
            spending=self._ledger.spending,
            budget_bytes=self.plan.budget_bytes,
            disk_bytes=self.work.disk_bytes,
            generated_tokens=self._generated_tokens,
            gpu_spending=self._ledger.gpu_spending,
            gpu_budget_bytes=gpu_budget_of(self.plan),
        )

    @contextmanager
    def make_room(self, nbytes: int) -> Iterator[None]:
        """Keep the budget during work on text that takes so many bytes."""
        if nbytes <= self._heap_bytes or self._refusal:
            with self._heap_lock:  # the allowance is for one thread at a time
                yield
                if nbytes > _UNTRIMMED_BYTES:
                    release_free_memory()
            return
        with self._urgent_turn():
            self.scheduler.cache.shed(lambda: self._ledger.can_lend(nbytes))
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
                try:
                    self._admission.close()
                finally:
                    with self._map_lock:
                        self._backend.close()
                        self._files.close()
                    self._when_dropped.detach()
                    _save_trace(self._recorder, self.plan)

    def disown(self) -> None:
        """In the child of a fork, where the locks may be held by threads that do not exist."""
        self._refusal = "a model does not survive a fork; load it in the child process"
        self._lock, self._heap_lock = threading.RLock(), threading.Lock()
        self._map_lock = threading.Lock()
        _open_engines.remove(self)
        self._when_dropped.detach()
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
            self._admission.retire()
            self._files.require_no_failure()
            yield

    @contextmanager
    def _urgent_turn(self) -> Iterator[None]:
        self._borrowers.add(threading.get_ident())
        try:
            with self._turn():
                yield
        finally:
            self._borrowers.discard(threading.get_ident())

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
        """Advance each scheduled sequence by a chunk of its prompt, or by a token and its draft."""
        began, before = time.perf_counter(), self._backend.counters()
        if not (spans := self.scheduler.schedule()):
            return
        rows, scheduled = sum(len(span.tokens) for span in spans.values()), time.perf_counter()

        def clock() -> float:
            return time.perf_counter() - began

        def timing(share: float) -> Timing:
            waited = self._backend.counters().disk_seconds - before.disk_seconds
            return Timing(rows, time.perf_counter() - scheduled, waited, share)

        try:
            with self._files.explaining_failures():
                spans |= self._with_head(spans)
                head_seconds = time.perf_counter() - scheduled
                logits = self._run(spans, timing)
        except _GivenUpError:
            return
        except OuzelError as error:
            for sequence in spans:
                sequence.fail(error)
            return
        self.work = self._backend.counters()
        spent = self.work.since(before)
        for sequence, span in spans.items():
            own, logits = logits[: span.outputs], logits[span.outputs :]
            known_tokens = len(sequence.tokens)
            self.scheduler.commit(sequence, span, sequence.take(span, own, clock, spent))
            self._generated_tokens += len(sequence.tokens) - known_tokens
        self.scheduler.finish_step(spans, timing(1))
        self.scheduler.speculator.record_times(clock() - head_seconds, head_seconds)

    def _with_head(self, spans: dict[Sequence, Span]) -> dict[Sequence, Span]:
        drafts = self.scheduler.speculator.drafts
        wanting = {sequence: spans[sequence] for sequence in drafts if drafts[sequence].needs_head}
        return write_drafts(self._backend, wanting, self.plan.needs.vocabulary, self._require_open)

    def _run(self, spans: dict[Sequence, Span], timing: Callable[[float], Timing]) -> Floats:
        def report(share: float) -> None:
            self._require_open()
            self.work = self._backend.counters()
            for sequence, span in spans.items():
                sequence.report_progress(span.position + int(share * len(span.tokens)))
            if self.scheduler.gives_up(spans, timing(share)):
                raise _GivenUpError

        outputs = sum(span.outputs for span in spans.values())
        logits = step_array((outputs, self.plan.needs.vocabulary), np.float32)
        rows = sum(len(span.tokens) for span in spans.values())
        picks = self._blank_picks(rows)
        self._is_stepping = True
        try:
            self._backend.run(list(spans.values()), logits, report, picks)
            if all(sequence.is_decoding for sequence in spans):
                self._files.check_decoding(self._backend.counters(), rows)
            else:
                self._files.check()
            self._record({s: (span, s.prompt_length) for s, span in spans.items()}, picks)
            for sequence, span in spans.items():
                sequence.report_progress(span.position + len(span.tokens))
        finally:
            self._is_stepping = False
        return logits

    def _blank_picks(self, rows: int) -> Picks | None:
        return self._recorder.blank(rows) if self._recorder else None

    def _record(self, spans: dict[object, tuple[Span, int]], picks: Picks | None) -> None:
        if self._recorder and picks is not None:
            self._recorder.add(spans, picks)


def _save_trace(recorder: Recorder | None, plan: Plan) -> None:
    if recorder:
        recorder.save(plan)


_open_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _end_all(ending: Callable[[Engine], None]) -> None:
    for engine in list(_open_engines):
        ending(engine)


# Python kills a daemon thread as it takes the GIL at exit, which native code does not survive.
atexit.register(_end_all, Engine.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _end_all(Engine.disown))
