"""From what a model's files ask of generation to default options, and rules for every request."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampling_params import SamplingParams, check_stops
from ouzel.errors import RequestError, quote_some
from ouzel.formats import Checkpoint
from ouzel.formats.generation_keys import generation_settings
from ouzel.models import longest_context
from ouzel.options import check_options, require_integer, require_number

_OPTIONS = {"max_new_tokens": "max_tokens", "min_new_tokens": "min_tokens"} | {
    name: name
    for name in (
        "temperature", "top_k", "top_p", "min_p",
        "repetition_penalty", "presence_penalty", "frequency_penalty",
    )
}  # fmt: skip


def read_generation_config(
    checkpoint: Checkpoint, stop_ids: frozenset[int]
) -> tuple[dict[str, Any], GenerationRules]:
    """The options that the files set, and their rules. A notice names what is not followed."""
    options, read, unfollowed = dict[str, Any](), {}, []
    for key, value in generation_settings(checkpoint).items():
        try:
            if key in _OPTIONS:
                options |= check_options(SamplingParams, {_OPTIONS[key]: value})
            elif key in _READERS:
                read[key] = _READERS[key](value)
            elif key != "max_length" or _count(value) < longest_context(checkpoint):
                unfollowed.append(key)
        except (RequestError, TypeError, ValueError):
            unfollowed.append(key)
    if unfollowed:
        logging.getLogger("ouzel").warning(
            "%s has settings for generation that are invalid or not supported, so its answers "
            "may differ from the publisher's: %s",
            checkpoint.name,
            quote_some(unfollowed, most=40),
        )

    if not read.pop("do_sample", True):
        options["temperature"] = 0
    if read.get("penalty_last_n") == 0:  # which turns llama.cpp's penalty off
        options["repetition_penalty"] = 1
    if "min_tokens" in options:
        read.pop("min_length", None)
    stops = {(token,) for token in stop_ids}  # which a list of bad words cannot ban
    banned = [run for run in read.pop("bad_words_ids", ()) if run not in stops]
    banned += [(token,) for token in read.pop("suppress_tokens", ())]
    biases = read.pop("sequence_bias", {}) | dict.fromkeys(banned, -math.inf)
    return options, GenerationRules(stop_ids=tuple(stop_ids), sequence_bias=biases, **read)


def _count(value: Any) -> int:
    return require_integer("a count", value, 0, 2**31 - 1)


def _number(value: Any, low: float = 0, high: float = 1) -> float:
    return require_number("a number", value, low, high)


def _factor(value: Any) -> float:
    return _number(value, 0.001, 1000)


def _ids(value: Any) -> tuple[int, ...]:
    if not (ids := tuple(map(_count, value))):
        raise ValueError
    return ids


def _decay(value: Any) -> tuple[int, float]:
    start, factor = value
    return _count(start), _factor(factor)


_READERS: dict[str, Callable[[Any], Any]] = {
    "do_sample": bool,
    "stop_strings": partial(check_stops, "stop_strings"),
    "bad_words_ids": lambda runs: list(map(_ids, runs)),
    "sequence_bias": lambda pairs: {_ids(r): _number(b, -math.inf, 1e30) for r, b in pairs},
    "encoder_repetition_penalty": _factor,
    "exponential_decay_length_penalty": _decay,
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens"), _ids),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), _count),
    **dict.fromkeys(("min_length", "penalty_last_n"), _count),
    **dict.fromkeys(("top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"), _number),
}
