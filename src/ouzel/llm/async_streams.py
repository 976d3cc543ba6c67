"""Streams for asyncio. However many there are, one thread prepares them and one runs the steps."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from ouzel.cancellation import cancellable
from ouzel.llm.prompts import PreparedRequest
from ouzel.llm.results import Piece
from ouzel.llm.shared_engine import SharedEngine

if TYPE_CHECKING:
    from ouzel.llm.model import Generation, Model


class AsyncStreams:
    """Steps run only while some stream waits for a piece. Event loops and threads may share it."""

    def __init__(self, engine: SharedEngine) -> None:
        self._engine = engine
        self._preparer = ThreadPoolExecutor(1, "ouzel-prepare")
        self._stepper = ThreadPoolExecutor(1, "ouzel-step")
        self._waiting: dict[Generation, Future[None]] = {}
        self._lock = threading.Lock()  # of `_waiting`, and never held for a step

    async def pieces(
        self, model: "Model", prepare: Callable[[], PreparedRequest]
    ) -> AsyncGenerator[Piece, None]:
        self._engine.core.runner.require_open()  # after a fork, the threads are gone
        generation = model.submit(await self._prepared(prepare))
        pieces = generation.output.pieces
        try:
            while True:
                if not pieces:
                    await asyncio.wrap_future(self._next_piece(generation))
                yield (piece := generation.output.take_piece())
                if piece.finish_reason:
                    return
        finally:
            model.abort(generation)

    async def _prepared(self, prepare: Callable[[], PreparedRequest]) -> PreparedRequest:
        unwanted = threading.Event()

        def work() -> PreparedRequest:
            with cancellable(unwanted.is_set):
                return prepare()

        try:
            return await asyncio.wrap_future(self._preparer.submit(work))
        finally:
            unwanted.set()

    def _next_piece(self, generation: "Generation") -> Future[None]:
        """A future that is done once the generation has a piece or an error."""
        with self._lock:
            if not self._waiting:
                self._stepper.submit(self._step_while_waited_for)
            self._waiting[generation] = future = Future[None]()
        return future

    def _step_while_waited_for(self) -> None:
        is_waited_for = True
        while is_waited_for:
            try:
                self._engine.step_until(self._has_news)
            except BaseException as error:  # whatever it is, no stream may be left waiting
                is_waited_for = self._wake(error)
            else:
                is_waited_for = self._wake()

    def _has_news(self) -> bool:
        with self._lock:
            return any(generation.output.pieces for generation in self._waiting)

    def _wake(self, error: BaseException | None = None) -> bool:
        """Wake the streams that have a piece, or with an error all. Say whether any still waits."""
        with self._lock:
            woken = [one for one in self._waiting if error or one.output.pieces]
            for generation in woken:
                future = self._waiting.pop(generation)
                if not future.set_running_or_notify_cancel():
                    continue
                if generation.output.pieces:
                    future.set_result(None)
                else:
                    future.set_exception(error)
            return bool(self._waiting)
