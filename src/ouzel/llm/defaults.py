"""Defaults for sampling: what the model's files set, or else what its publisher recommends."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from ouzel.chat.format import ChatTokenizer, Sampling
from ouzel.chat.formats import all_formats
from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampling_params import SamplingParams, check_stops
from ouzel.errors import RequestError, quote_some
from ouzel.formats import Checkpoint
from ouzel.formats.generation_keys import generation_settings
from ouzel.models import family_of, longest_context
from ouzel.options import check_options, require_integer, require_number

_OPTIONS = {"max_new_tokens": "max_tokens", "min_new_tokens": "min_tokens"} | {
    name: name
    for name in (
        "temperature", "top_k", "top_p", "min_p",
        "repetition_penalty", "presence_penalty", "frequency_penalty",
    )
}  # fmt: skip

_count = partial(require_integer, "a count", low=0, high=2**31 - 1)
_fraction = partial(require_number, "a fraction", low=0, high=1)
_factor = partial(require_number, "a factor", low=0.001, high=1000)
_bias = partial(require_number, "a bias", low=-math.inf, high=1e30)


class SamplingDefaults:
    def __init__(self, checkpoint: Checkpoint, tokenizer: ChatTokenizer, template: str) -> None:
        self._tokenizer = tokenizer
        self._in_files, self.rules = _read_generation_config(checkpoint, tokenizer.stop_ids)
        family, format = family_of(checkpoint), tokenizer.format
        by_family = {k: v for one in all_formats().values() for k, v in one.sampling.items()}
        sampling = by_family.get(format.true_families.get(family, family), Sampling({}))
        self._usual, self._unthinking, can_think = sampling
        if self._unthinking and not (can_think(template) if can_think else format.reasoning):
            self._usual, self._unthinking = self._unthinking, {}

    def fill(self, given: Mapping[str, Any], chat_prompt: Sequence[int] | None) -> SamplingParams:
        """A request's checked options, with the model's for those that it leaves out."""
        recommended = {**self._usual, **self._in_files}
        if {**self._in_files, **given}.get("temperature") == 0:  # greedy needs no recommendations
            recommended = self._in_files
        elif self._unthinking and self._turns_thinking_off(chat_prompt or ()):
            recommended = {**self._in_files, **self._unthinking}  # the files assume thinking
        return SamplingParams(**{**recommended, **given})

    def _turns_thinking_off(self, prompt: Sequence[int]) -> bool:
        """Whether the turn that is being answered has an empty, closed block of reasoning."""
        tokenizer, style = self._tokenizer, self._tokenizer.format.reasoning
        if style is None:
            return False
        turn = list(takewhile(lambda token: token not in tokenizer.stop_ids, reversed(prompt)))
        if (closer := tokenizer.added_ids[style.closer]) not in turn:
            return False
        text = tokenizer.decode(reversed(turn[turn.index(closer) + 1 :]))
        return text.rstrip().endswith(style.opener)


def _read_generation_config(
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
    "sequence_bias": lambda pairs: {_ids(run): _bias(bias) for run, bias in pairs},
    "encoder_repetition_penalty": _factor,
    "exponential_decay_length_penalty": _decay,
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens"), _ids),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), _count),
    **dict.fromkeys(("min_length", "penalty_last_n"), _count),
    **dict.fromkeys(("top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"), _fraction),
}
