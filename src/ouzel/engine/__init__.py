"""Sequences, scheduling and sampling, over any back end."""

from ouzel.backends import Counters
from ouzel.engine.activity import Activity
from ouzel.engine.engine import Engine
from ouzel.engine.opening import Opened, open_model
from ouzel.engine.options import Options
from ouzel.engine.prompts import Prompts
from ouzel.engine.results import Answer, Logprob, Piece, Stats
from ouzel.engine.settings import Settings

__all__ = [
    "Activity", "Answer", "Counters", "Engine", "Logprob", "Opened", "Options", "Piece", "Prompts",
    "Settings", "Stats", "open_model",
]  # fmt: skip
