"""The session that is timed. It runs in a `Child` process, which cannot import `__main__`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ouzel.backends.cuda import lowering
from ouzel.diagnostics.bench.session import Session
from ouzel.llm.config import EngineConfig
from ouzel.llm.results import Piece


class NotingSession(Session):
    """It keeps the answer's tokens. Unless it `shares`, the CPU computes no expert."""

    def __init__(self, path: Path, config: EngineConfig, budget_bytes: int, shares: bool) -> None:
        if not shares:
            lowering.experts_for_cpu = lambda *_: None
        super().__init__(path, config, budget_bytes)
        self._answer: list[int] = []
        self._model.stream = partial(self._noted, self._model.stream)

    def tokens(self) -> list[int]:
        return self._answer

    def _noted(
        self, stream: Callable[..., Iterator[Piece]], *args: Any, **options: Any
    ) -> Iterator[Piece]:
        for piece in stream(*args, **options):
            self._answer.append(piece.token)
            yield piece
