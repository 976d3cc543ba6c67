"""The engine as threads share it. It has no thread of its own: whoever waits runs the next step."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ouzel.backends import Counters, ExpertMap
from ouzel.backends.base import Helper
from ouzel.engine.engine import Engine
from ouzel.engine.throughput import Throughput
from ouzel.errors import BudgetError, OuzelError
from ouzel.graph import Floats
from ouzel.memory import Plan, Spending
from ouzel.memory.process import release_free_memory
from ouzel.options import spell
from ouzel.sizes import format_size
from ouzel.tracing import Recorder

_POLL_SECONDS = 0.01  # how often a thread looks for its tokens while another runs steps
_UNTRIMMED_BYTES = 1 << 20  # work on text that takes less is not worth trimming the heap after


@dataclass(frozen=True, kw_only=True)
class Activity:
    """The engine at a moment, for a live view. The counts are totals since loading."""

    experts: ExpertMap
    spending: Spending
    budget_bytes: int
    disk_bytes: int
    generated_tokens: int
    throughput: Throughput
    context: int  # in tokens
    backend: str  # its name
    helper: Helper | None = None
    gpu_spending: Spending | None = None  # with a GPU, `spending` and `budget_bytes` are RAM's
    gpu_budget_bytes: int | None = None


class SharedEngine:
    """Gives threads turns at an `Engine`, lends them its memory, and closes it at exit."""

    def __init__(self, engine: Engine, heap_bytes: int) -> None:
        """The plan sets `heap_bytes` aside for work on text. More has to be borrowed."""
        self.core = engine
        self._runner = runner = engine.runner
        self._heap_bytes = heap_bytes
        self._make_locks()
        self._borrowers: set[int] = set()  # the threads that wait to borrow memory
        self._is_stepping = False
        # A model that is dropped without being closed leaves its trace too.
        self._when_dropped = weakref.finalize(self, _save_trace, runner.recorder, engine.plan)
        self._when_dropped.atexit = False  # `close` comes then, which waits for the step
        _open_engines.add(self)

    @property
    def is_stale(self) -> bool:
        """Whether a file of the model has been changed, replaced or removed. It never waits."""
        with self._closing_lock:
            return not self._runner.refusal and self._runner.files.is_stale

    @property
    def helper(self) -> Helper | None:
        return self._runner.backend.helper

    @property
    def gpu_budget_bytes(self) -> int | None:
        is_left_out = (helper := self.helper) and helper.is_left_out
        return None if is_left_out else self.core.plan.gpu_budget_bytes

    def activity(self) -> Activity:
        """It does not wait for the step that is running."""
        core, gpu_bytes = self.core, self.gpu_budget_bytes
        with self._closing_lock:
            self._runner.require_open()
            experts = self._runner.backend.expert_map()
        return Activity(
            experts=experts,
            spending=core.ledger.spending,
            budget_bytes=core.plan.budget_bytes,
            disk_bytes=self._runner.work.disk_bytes,
            generated_tokens=core.generated_tokens,
            throughput=core.throughput,
            context=core.plan.context,
            backend=self._runner.backend.name,
            helper=self.helper,
            gpu_spending=core.ledger.gpu_spending if gpu_bytes else None,
            gpu_budget_bytes=gpu_bytes,
        )

    def counters(self) -> Counters:
        with self._turn():
            return self._runner.backend.counters()

    def preload(self, *, waits: bool = False) -> None:
        with self._stepping():
            self.core.preload(waits=waits)

    def step(self) -> None:
        """Run one step. A thread that calls this in a loop lets borrowers of memory go first."""
        while self._borrowers:  # the lock is not fair, and would starve them
            time.sleep(_POLL_SECONDS)
        with self._stepping():
            self.core.step()

    def step_until(self, is_done: Callable[[], object]) -> None:
        """Run steps for everyone, or wait while another thread does."""
        while not is_done():
            if self._lock.acquire(timeout=_POLL_SECONDS):
                try:
                    with self._stepping():
                        if not is_done():
                            self.core.step()
                finally:
                    self._lock.release()

    def logits(self, tokens: list[int]) -> Floats:
        with self._stepping():
            return self.core.logits(tokens)

    @contextmanager
    def lend(self, nbytes: int) -> Iterator[None]:
        """Make room in the budget for work on text, such as tokenizing, that takes `nbytes`."""
        if nbytes <= self._heap_bytes or self._runner.refusal:
            with self._heap_lock:  # what is set aside is for one thread at a time
                yield
                if nbytes > _UNTRIMMED_BYTES:
                    release_free_memory()
            return
        ledger = self.core.ledger
        self._borrowers.add(threading.get_ident())
        try:
            with self._turn():
                self.core.scheduler.cache.evict(lambda: ledger.can_lend(nbytes))
                if not ledger.can_lend(nbytes):
                    raise BudgetError(
                        f"tokenizing this text may take {format_size(nbytes)}, which the budget "
                        f"cannot spare; shorten the text or raise {spell('memory')}",
                        ledger.plan.budget_bytes + nbytes,
                    )
                with ledger.lend(nbytes):
                    yield
        finally:
            self._borrowers.discard(threading.get_ident())

    def close(self) -> None:
        """Stops a step that another thread is running."""
        runner = self._runner
        runner.refusal = runner.refusal or "the model is closed; load it again"
        with self._lock:
            if self in _open_engines and not self._is_stepping:
                _open_engines.remove(self)
                try:
                    self.core.scheduler.admission.close()
                finally:
                    with self._closing_lock:
                        runner.backend.close()
                        self.core.ledger.evict_guest()
                        runner.files.close()
                    self._when_dropped.detach()
                    _save_trace(runner.recorder, self.core.plan)

    def disown(self) -> None:
        """Refuse all use in the child of a fork, where threads that are gone may hold the locks."""
        self._runner.refusal = "a model does not survive a fork; load it in the child process"
        self._make_locks()
        _open_engines.remove(self)
        self._when_dropped.detach()
        self._runner.backend.disown()
        if guest := self.core.ledger.guest:
            guest.disown()

    def _make_locks(self) -> None:
        self._lock = threading.RLock()  # held for a turn
        self._heap_lock = threading.Lock()
        self._closing_lock = threading.Lock()  # keeps the back end and the files open, off a turn

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Hold the engine for this thread alone, between two steps."""
        with self._lock:
            self._runner.require_open()
            if self._is_stepping:
                raise OuzelError("a progress function cannot use the model; do that afterwards")
            self.core.scheduler.admission.retire()
            self._runner.files.require_no_failure()
            yield

    @contextmanager
    def _stepping(self) -> Iterator[None]:
        """A turn that runs the back end, during which a callback must not use the model."""
        with self._turn():
            self._is_stepping = True
            try:
                yield
            finally:
                self._is_stepping = False


def _save_trace(recorder: Recorder | None, plan: Plan) -> None:
    if recorder:
        recorder.save(plan)


_open_engines: weakref.WeakSet[SharedEngine] = weakref.WeakSet()


def _end_all(ending: Callable[[SharedEngine], None]) -> None:
    for engine in list(_open_engines):
        ending(engine)


# Python kills a daemon thread as it takes the GIL at exit, which native code does not survive.
atexit.register(_end_all, SharedEngine.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _end_all(SharedEngine.disown))
