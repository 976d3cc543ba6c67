"""The options of one request, checked."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from ouzel.engine.rules import Rules
from ouzel.errors import RequestError, quote

_LARGEST_INTEGER = 2**63 - 1
_MOST_LOGPROBS = 20
_MEANT_BY_MINUS_ONE = {"max_tokens": None, "top_k": 0, "seed": None}  # no limit; off; random


@dataclass(frozen=True, kw_only=True)
class Options:
    max_tokens: int | None = None
    min_tokens: int = 0  # no stop token is drawn before so many others
    temperature: float = 0.7
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    repetition_penalty: float = 1
    presence_penalty: float = 0
    frequency_penalty: float = 0
    logit_bias: Mapping[int, float] | None = None  # added to the logits of these tokens
    logprobs: int | None = None  # report each token's, and those of so many of the likeliest
    seed: int | None = None
    stop: str | Sequence[str] = ()
    ignore_eos: bool = False
    progress: Callable[[int, int], None] | None = None  # gets prompt tokens done, and in all
    rules: Rules = field(default_factory=Rules)  # the model's own

    def __post_init__(self) -> None:
        for name, meant in _MEANT_BY_MINUS_ONE.items():
            if isinstance(value := getattr(self, name), Integral) and value == -1:
                object.__setattr__(self, name, meant)
        if self.max_tokens is not None:
            require_integer("max_tokens", self.max_tokens, 1)
        if self.seed is not None:
            require_integer("seed", self.seed, -_LARGEST_INTEGER - 1, 2**64 - 1)
        require_integer("min_tokens", self.min_tokens, 0)
        require_integer("top_k", self.top_k, 0)
        require_number("temperature", self.temperature, 0, 1000)
        require_number("top_p", self.top_p, 0, 1)
        require_number("min_p", self.min_p, 0, 1)
        require_number("repetition_penalty", self.repetition_penalty, 0.001, 1000)
        require_number("presence_penalty", self.presence_penalty, -1000, 1000)
        require_number("frequency_penalty", self.frequency_penalty, -1000, 1000)
        if self.logprobs is not None:
            require_integer("logprobs", self.logprobs, 0, _MOST_LOGPROBS)
        if not isinstance(self.logit_bias, Mapping | None):
            raise RequestError("logit_bias must be a mapping from token ids to numbers")
        for token, bias in (self.logit_bias or {}).items():
            require_integer("a token id of logit_bias", token, 0)
            require_number("a value of logit_bias", bias, -100, 100)
        if not isinstance(self.stop, Sequence) or not all(isinstance(s, str) for s in self.stops):
            raise RequestError(f"stop must be a string or a list of them, not {quote(self.stop)}")
        if self.ignore_eos not in (True, False):
            raise RequestError(f"ignore_eos must be True or False, not {quote(self.ignore_eos)}")
        if self.progress is not None and not callable(self.progress):
            raise RequestError("progress must be a function of (tokens done, tokens in all)")

    @property
    def stops(self) -> Sequence[str]:
        """The request's stop strings, and the model's."""
        given = [self.stop] if isinstance(self.stop, str) else self.stop
        return given if self.ignore_eos else [*given, *self.rules.stop_strings]

    def updated(self, changes: Mapping[str, Any]) -> "Options":
        """A change to None keeps the default."""
        known = [option.name for option in fields(self) if option.name != "rules"]
        if unknown := [name for name in changes if name not in known]:
            raise RequestError(f"there is no option {quote(unknown[0])}; use {', '.join(known)}")
        return replace(
            self, **{name: value for name, value in changes.items() if value is not None}
        )


def require_think(think: object) -> None:
    if think not in (True, False, None):
        raise RequestError(f"think must be True, False or None, not {quote(think)}")


def require_integer(name: str, value: Any, low: int, high: int = _LARGEST_INTEGER) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"{low} up" if high == _LARGEST_INTEGER else f"{low} to {high}"
        raise RequestError(f"{name} must be an integer from {limits}, not {quote(value)}")


def require_number(name: str, value: Any, low: float, high: float) -> None:
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not low <= number <= high:
        raise RequestError(f"{name} must be a number from {low} to {high}, not {quote(value)}")
