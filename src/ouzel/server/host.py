"""The service: one thread turns requests into prompts, and another loads models and runs steps.

The event loop waits for neither, so it answers and keeps streams alive during the longest step.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ouzel.cancellation import Cancelled, cancellable
from ouzel.errors import OuzelError
from ouzel.llm.model import Model
from ouzel.llm.request import Request
from ouzel.llm.shared_engine import Activity
from ouzel.protocols.failures import shutting_down
from ouzel.server.jobs import EngineJob
from ouzel.server.metrics import Metrics
from ouzel.server.shelf import Shelf

_CLOSING_SECONDS = 1  # to wait for the steps' thread, which cannot be stopped while it loads
_PATIENCE_SECONDS = 2.0  # for which paused jobs keep their model, while another is wanted

_log = logging.getLogger("ouzel")


class Host:
    def __init__(self, shelf: Shelf, idle_seconds: float | None = None) -> None:
        self._shelf = shelf
        self._idle_seconds = idle_seconds
        self._metrics = Metrics(shelf)
        self._changed = threading.Condition()  # guards the lists, and the three that follow
        self._queued: list[EngineJob] = []  # wait for their model
        self._active: list[EngineJob] = []  # have it, and are being prepared or are in the engine
        self._suspended: list[EngineJob] = []  # gave their model up, and wait for their clients
        self._stepping: list[EngineJob] = []  # those that had a sequence when the step began
        self._accepted_model = shelf.loaded  # None while it changes
        self._used_at = time.monotonic()
        self._is_closed = False
        self._preparer = ThreadPoolExecutor(1, "ouzel-prompts")
        self._stepper = threading.Thread(target=self._work, name="ouzel-steps", daemon=True)
        self._stepper.start()

    @property
    def names(self) -> Sequence[str]:
        return self._shelf.names

    @property
    def loaded(self) -> str | None:
        return self._shelf.loaded

    def start(self, request: Request, reports_progress: bool = False) -> EngineJob:
        return self._take(EngineJob(request, self._wake, reports_progress=reports_progress))

    def count(self, request: Request) -> EngineJob:
        return self._take(EngineJob(request, self._wake, only_counts=True))

    def activity(self) -> Activity | None:
        opened = self._shelf.opened
        try:
            return opened.engine.activity() if opened else None
        except OuzelError:  # it is being unloaded
            return None

    def metrics(self) -> bytes:
        with self._changed:
            return self._metrics.text([*self._active, *self._queued, *self._suspended])

    def close(self) -> None:
        """Ends every job with an error, and lets the prompt cache save their work."""
        with self._changed:
            self._is_closed = True
            for job in (*self._active, *self._queued, *self._suspended):
                job.deliver(shutting_down())
                job.close()
            self._changed.notify()
        if opened := self._shelf.opened:
            opened.close()
        self._stepper.join(_CLOSING_SECONDS)
        self._preparer.shutdown(wait=False, cancel_futures=True)

    def _take(self, job: EngineJob) -> EngineJob:
        with self._changed:
            if self._is_closed:
                job.deliver(shutting_down())
            else:
                if job.model == self._accepted_model and self._shelf.is_stale:
                    self._accepted_model = None  # it is loaded afresh once its jobs have ended
                self._queued.append(job)
                self._dispatch()
                self._changed.notify()
        return job

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _forget_closed(self) -> None:
        """Those that never ran: many clients can come and go during one step."""
        for waiting in (self._queued, self._suspended):
            for job in [job for job in waiting if job.is_closed]:
                self._metrics.count_end(job)
                waiting.remove(job)
        for job in list(self._active):
            if job.is_closed and job.sequence and job not in self._stepping:
                self._finish(job)

    def _dispatch(self) -> None:
        """Those at the head of the queue that want the model in memory, so that nobody starves."""
        self._forget_closed()
        while self._queued and self._queued[0].model == self._accepted_model:
            self._active.append(job := self._queued.pop(0))
            self._preparer.submit(self._prepare, job)

    def _prepare(self, job: EngineJob) -> None:
        try:
            with cancellable(lambda: job.is_closed):
                job.prepare(self._opened())
        except Cancelled:
            pass
        except Exception as error:
            job.deliver(_reported(error))
        with self._changed:
            if job.sequence is None and job in self._active:
                self._finish(job)
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._is_closed or self._has_work()):
                    self._changed.wait(self._seconds_until_unloading())
                if self._is_closed:
                    return
                self._stepping = [job for job in self._active if job.sequence]
                wanted = self._queued[0].model if self._queued else None
                if not self._stepping:
                    self._accepted_model = None
            if self._stepping:
                self._step(self._stepping)
            else:
                self._change_model(wanted)

    def _has_work(self) -> bool:
        for job in (*self._active, *self._suspended):
            job.follow_client()
        self._queued += [job for job in self._suspended if job.paused_at is None]
        self._suspended = [job for job in self._suspended if job.paused_at is not None]
        self._dispatch()
        if self._seconds_until_unloading() != 0:
            return any(job.sequence and job.paused_at is None for job in self._active)
        # They will run again from their start: a sequence would keep parts of its model in memory.
        for job in self._active:
            job.detach()
        self._suspended += self._active
        self._active = []
        return True

    def _seconds_until_unloading(self) -> float | None:
        """The model in memory goes when it is idle, or when only paused jobs stand in the way."""
        pauses = [job.paused_at for job in self._active if job.paused_at is not None]
        if self._queued and len(pauses) == len(self._active):
            due = max(pauses, default=-math.inf) + _PATIENCE_SECONDS
        elif self._idle_seconds is not None and self._shelf.loaded and not self._active:
            due = self._used_at + self._idle_seconds
        else:
            return None
        return max(0, due - time.monotonic())

    def _step(self, jobs: list[EngineJob]) -> None:
        # A job stays for one step past its end, in which the engine lets go of it.
        ended = [job for job in jobs if job.sequence and job.sequence.is_over]
        try:
            self._opened().step()
            self._metrics.count_work(self._opened().engine.core.runner.work)
        except Exception as error:
            if not self._is_closed:
                failure = _reported(error)
                for job in jobs:
                    job.abort(failure)
            ended = jobs
        for job in jobs:
            for event in job.new_events():
                self._metrics.count_event(job, event)
                job.deliver(event)
        with self._changed:
            for job in ended:
                self._finish(job)
            self._dispatch()

    def _finish(self, job: EngineJob) -> None:
        self._metrics.count_end(job)
        self._active.remove(job)
        job.detach()
        self._used_at = time.monotonic()

    def _change_model(self, name: str | None) -> None:
        failure = None
        try:
            self._metrics.forget_model()
            if name is None:
                _log.info("unloading %s, which is idle", self._shelf.loaded)
                self._shelf.unload()
            else:
                self._shelf.load(name)
        except Exception as error:
            failure = _reported(error)
        with self._changed:
            self._accepted_model, self._used_at = self._shelf.loaded, time.monotonic()
            self._queued.sort(key=lambda job: job.model != name)  # one load serves them all
            for job in self._queued:
                if failure and job.model == name:
                    job.deliver(failure)
                    job.close()
            self._dispatch()

    def _opened(self) -> Model:
        assert self._shelf.opened is not None
        return self._shelf.opened


def _reported(error: Exception) -> OuzelError:
    """Without its traceback, which would keep a model's memory for as long as the job lasts."""
    if isinstance(error, OuzelError):
        error.__context__ = None
        return error.with_traceback(None)
    if isinstance(error, MemoryError):
        return OuzelError("the system refuses memory; serve with a lower --memory")
    _log.error("a request failed, through a fault in Ouzel", exc_info=error)
    return OuzelError(f"Ouzel failed with a {type(error).__name__}; the server's log has details")
