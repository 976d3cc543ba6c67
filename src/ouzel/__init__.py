"""Run mixture-of-experts language models larger than memory, by streaming experts from disk."""

from importlib import import_module
from typing import TYPE_CHECKING

from ouzel.errors import (
    BudgetError,
    ContextError,
    ModelChangedError,
    ModelError,
    OuzelError,
    ReadError,
    RequestError,
)

if TYPE_CHECKING:
    from ouzel.chat.tools import ToolCall
    from ouzel.llm.loading import load
    from ouzel.llm.model import Model
    from ouzel.llm.results import Answer, Logprob, ParseError, Piece, Stats

__all__ = [
    "Answer", "BudgetError", "ContextError", "Logprob", "Model", "ModelChangedError", "ModelError",
    "OuzelError", "ParseError", "Piece", "ReadError", "RequestError", "Stats", "ToolCall", "load",
]  # fmt: skip


def __getattr__(name: str) -> object:
    # Importing the engine takes a moment, which `ouzel --help` should not wait for.
    if name in __all__:
        module = {"load": "loading", "Model": "model"}.get(name, "results")
        return getattr(import_module(f"ouzel.llm.{module}"), name)
    raise AttributeError(f"module 'ouzel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
