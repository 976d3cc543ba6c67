"""The options of one request. A field here is a keyword in Python, a flag and a JSON field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ouzel.errors import RequestError, quote
from ouzel.options import integer, number, option, require_integer, require_number, switch


def _check_biases(name: str, biases: Any) -> dict[int, float]:
    if not isinstance(biases, Mapping):
        raise RequestError(f"{name} must be a mapping from token ids to numbers")
    checked = {}
    for key, bias in biases.items():
        token = require_integer(f"a token id of {name}", key, 0)
        checked[token] = require_number(f"a value of {name}", bias, -100, 100)
    return checked


def check_stops(name: str, stop: Any) -> tuple[str, ...]:
    stops = [stop] if isinstance(stop, str) else stop
    if not isinstance(stops, Sequence) or not all(isinstance(one, str) for one in stops):
        raise RequestError(f"{name} must be a string or a list of them, not {quote(stop)}")
    return tuple(stops)


@dataclass(frozen=True, kw_only=True)
class SamplingParams:
    """This does not check its values: a caller's go through `check_options` first."""

    max_tokens: int | None = integer(
        None,
        1,
        minus_one_resets=True,
        help="Longest answer. -1 is no limit. Default: the model's, or -1.",
    )
    min_tokens: int = integer(0, 0, help="Draw no stop token before N others.")
    temperature: float = number(
        0.7, 0, 1000, metavar="T", help="0 takes the likeliest. Default: the model's, or 0.7."
    )
    top_k: int = integer(
        0, 0, minus_one_resets=True, help="Draw from the N likeliest tokens. 0 or -1 is off."
    )
    top_p: float = number(1, 0, 1, help="Draw from the likeliest that add up to P. 1 is off.")
    min_p: float = number(0, 0, 1, help="Drop tokens under P times the likeliest. 0 is off.")
    repetition_penalty: float = number(
        1, 0.001, 1000, help="Divide the logits of seen tokens. 1 is off."
    )
    presence_penalty: float = number(
        0, -1000, 1000, help="Lower the logits of tokens in the answer. 0 is off."
    )
    frequency_penalty: float = number(
        0, -1000, 1000, help="Lower them once for each time that they occur. 0 is off."
    )
    # Added to the logits of these tokens.
    logit_bias: Mapping[int, float] | None = option(None, dict, _check_biases, help=None)
    # Report each token's log-probability, with those of so many of the likeliest.
    logprobs: int | None = integer(None, 0, 20, help=None)
    seed: int | None = integer(
        None,
        -(2**63),
        2**64 - 1,
        minus_one_resets=True,
        help="The same seed gives the same answer. Default: -1, a random one.",
    )
    stop: tuple[str, ...] = option(
        (), str, check_stops, "End the answer before TEXT. May be repeated.", "TEXT", repeats=True
    )
    ignore_eos: bool = switch(help="Go on past the model's stop tokens.")
