"""The async engine: one thread prepares prompts, and another loads models and runs steps.

The event loop waits for neither, so it answers and keeps streams alive during the longest step.
"""

import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from ouzel.cancellation import Cancelled, cancellable
from ouzel.errors import OuzelError
from ouzel.llm.model import Model
from ouzel.llm.request import Request
from ouzel.llm.shared_engine import Activity
from ouzel.protocols.failures import as_http_error, shutting_down
from ouzel.server.defaults import Defaults
from ouzel.server.metrics import Metrics
from ouzel.server.model_manager import ModelManager
from ouzel.server.streams import AsyncStream, Tokenize

_CLOSING_SECONDS = 1  # to wait for the stepper thread, which cannot be stopped while it loads
_PATIENCE_SECONDS = 2.0  # paused requests keep their model so long, when another model is wanted

_log = logging.getLogger("ouzel")


class AsyncEngine:
    """What the routes call, from the event loop. Only `close` blocks."""

    def __init__(
        self,
        manager: ModelManager,
        idle_seconds: float | None = None,
        defaults: Defaults | None = None,
    ) -> None:
        self.names = manager.names
        self.contexts = manager.contexts
        self.defaults = defaults or Defaults()
        self._manager = manager
        self._idle_seconds = idle_seconds
        self._metrics = Metrics(manager)
        self._changed = threading.Condition()  # guards the lists, and the three that follow
        self._queued: list[AsyncStream] = []  # wait for their model
        self._active: list[AsyncStream] = []  # have it, and are being prepared or are in the engine
        self._suspended: list[AsyncStream] = []  # gave their model up, and wait for their clients
        self._stepping: list[AsyncStream] = []  # those that were in the engine when the step began
        self._accepted_model = manager.loaded  # whose requests may start; None during a change
        self._used_at = time.monotonic()
        self._is_closed = False
        self._preparer = ThreadPoolExecutor(1, "ouzel-prompts")
        self._stepper = threading.Thread(target=self._work, name="ouzel-steps", daemon=True)
        self._stepper.start()

    @property
    def loaded(self) -> str | None:
        return self._manager.loaded

    @property
    def has_sight(self) -> bool:
        """Whether any of the models is of a family that reads images."""
        return self._manager.has_sight

    def start(
        self, request: Request, reports_progress: bool, tokenize: Tokenize | None = None
    ) -> AsyncStream:
        """With `tokenize`, the stream has only that function's result, and nothing is generated."""
        stream = AsyncStream(request, self._wake, reports_progress, tokenize)
        with self._changed:
            if self._is_closed:
                stream.deliver(shutting_down())
            else:
                if stream.model == self._accepted_model and self._manager.is_stale:
                    self._accepted_model = None  # it is loaded afresh once its requests have ended
                self._queued.append(stream)
                self._dispatch()
                self._changed.notify()
        return stream

    def activity(self) -> Activity | None:
        """A live view of the loaded model. Looking does not keep it from going idle."""
        model = self._manager.model
        try:
            return model.engine.activity() if model else None
        except OuzelError:  # it is being unloaded
            return None

    def metrics(self) -> bytes:
        with self._changed:
            if self._stepping:  # and so the model stays
                self._count_progress()
            return self._metrics.text([*self._active, *self._queued, *self._suspended])

    def close(self) -> None:
        """Ends every request with an error, and lets the prefix cache save their work."""
        with self._changed:
            self._is_closed = True
            for stream in (*self._active, *self._queued, *self._suspended):
                stream.deliver(shutting_down())
                stream.close()
            self._changed.notify()
        if model := self._manager.model:
            model.close()
        self._stepper.join(_CLOSING_SECONDS)
        self._preparer.shutdown(wait=False, cancel_futures=True)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _forget_closed(self) -> None:
        """Drop closed streams that are in no step, as many can come and go during a long one."""
        for waiting in (self._queued, self._suspended):
            for stream in [stream for stream in waiting if stream.is_closed]:
                self._metrics.count_end(stream)
                waiting.remove(stream)
        for stream in list(self._active):
            if stream.is_closed and stream.generation and stream not in self._stepping:
                self._finish(stream)

    def _dispatch(self) -> None:
        """Start queued requests for the loaded model. Only from the front, so that none starves."""
        self._forget_closed()
        while self._queued and self._queued[0].model == self._accepted_model:
            self._active.append(stream := self._queued.pop(0))
            self._preparer.submit(self._prepare, stream)

    def _prepare(self, stream: AsyncStream) -> None:
        try:
            with cancellable(lambda: stream.is_closed):
                stream.prepare(self._model())
        except Cancelled:
            pass
        except Exception as error:
            stream.deliver(as_http_error(error))
        with self._changed:
            if stream.generation is None and stream in self._active:
                self._finish(stream)
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._is_closed or self._has_work()):
                    self._changed.wait(self._seconds_until_unloading())
                if self._is_closed:
                    return
                self._stepping = [stream for stream in self._active if stream.generation]
                wanted = self._queued[0].model if self._queued else None
                if not self._stepping:
                    self._accepted_model = None
            if self._stepping:
                self._step(self._stepping)
            else:
                self._change_model(wanted)

    def _has_work(self) -> bool:
        """Pause, resume and start streams, and say whether to step or to change the model."""
        for stream in (*self._active, *self._suspended):
            stream.follow_client()
        self._queued += [stream for stream in self._suspended if stream.paused_at is None]
        self._suspended = [stream for stream in self._suspended if stream.paused_at is not None]
        self._dispatch()
        if self._seconds_until_unloading() != 0:
            return any(stream.generation and stream.paused_at is None for stream in self._active)
        # The model must go, and a generation would keep it in memory. So these start again later.
        for stream in self._active:
            stream.detach()
        self._suspended += self._active
        self._active = []
        return True

    def _seconds_until_unloading(self) -> float | None:
        """The model goes when it is idle, or when only paused requests keep another one out."""
        pauses = [stream.paused_at for stream in self._active if stream.paused_at is not None]
        if self._queued and len(pauses) == len(self._active):
            due = max(pauses, default=-math.inf) + _PATIENCE_SECONDS
        elif self._idle_seconds is not None and self._manager.loaded and not self._active:
            due = self._used_at + self._idle_seconds
        else:
            return None
        return max(0, due - time.monotonic())

    def _step(self, streams: list[AsyncStream]) -> None:
        # A stream stays for one step past its end, in which the engine frees its KV cache.
        ended = [stream for stream in streams if stream.generation and stream.generation.is_over]
        try:
            self._model().step()
            with self._changed:
                self._count_progress()
        except Exception as error:
            if not self._is_closed:
                failure = as_http_error(error)
                for stream in streams:
                    stream.abort(failure)
            ended = streams
        for stream in streams:
            for event in stream.new_events():
                self._metrics.count_event(stream, event)
                stream.deliver(event)
        with self._changed:
            for stream in ended:
                self._finish(stream)
            self._dispatch()

    def _count_progress(self) -> None:
        """Bring the metrics up to date, even within a step. Needs the lock."""
        self._metrics.count_work(self._model().engine.core.runner.work._asdict())
        for stream in self._active:
            self._metrics.count_prompt(stream)

    def _finish(self, stream: AsyncStream) -> None:
        self._metrics.count_end(stream)
        self._active.remove(stream)
        stream.detach()
        self._used_at = time.monotonic()

    def _change_model(self, name: str | None) -> None:
        """Load another model, or with None only unload this one."""
        failure = None
        try:
            self._metrics.forget_model()
            if name is None:
                _log.info("unloading %s, which is idle", self._manager.loaded)
                self._manager.unload()
            else:
                self._manager.load(name)
        except Exception as error:
            failure = as_http_error(error)
        with self._changed:
            self._accepted_model, self._used_at = self._manager.loaded, time.monotonic()
            self._queued.sort(key=lambda stream: stream.model != name)  # one load serves them all
            for stream in self._queued:
                if failure and stream.model == name:
                    stream.deliver(failure)
                    stream.close()
            self._dispatch()

    def _model(self) -> Model:
        assert self._manager.model is not None
        return self._manager.model
