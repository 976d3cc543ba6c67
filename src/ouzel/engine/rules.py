"""The settings of generation_config.json that no request can change, by transformers' names."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ouzel import elementary
from ouzel.engine.sampling_params import SamplingParams
from ouzel.graph import Floats

Ids = NDArray[np.int32]

_LARGEST_EXPONENT = 60  # of a growing bias, which then outweighs any logit and still fits a float32
_TOP_H_CANDIDATES = 100
_LOWEST_TEMPERATURE = 1e-20  # that logits can be divided by


@dataclass(frozen=True, kw_only=True)
class GenerationRules:
    stop_ids: tuple[int, ...] = ()
    stop_strings: tuple[str, ...] = ()
    min_length: int = 0  # of the prompt and the answer, before a stop token
    # For the last token of each run, where it would follow the others. A ban is -inf.
    sequence_bias: Mapping[tuple[int, ...], float] = field(default_factory=dict)
    begin_suppress_tokens: tuple[int, ...] = ()
    no_repeat_ngram_size: int = 0
    encoder_no_repeat_ngram_size: int = 0  # the same, for the prompt's n-grams alone
    encoder_repetition_penalty: float = 1  # favours the prompt's tokens
    exponential_decay_length_penalty: tuple[int, float] | None = None  # its start, and its factor
    penalty_last_n: int = 0  # how many of the latest tokens the penalties count, if not all
    top_h: float | None = None
    typical_p: float = 1
    epsilon_cutoff: float = 0
    eta_cutoff: float = 0

    @property
    def is_plain(self) -> bool:
        """Whether these rules leave every logit as it is."""
        return replace(self, stop_ids=(), stop_strings=(), penalty_last_n=0) == GenerationRules()

    @property
    def can_ban(self) -> bool:
        sizes = self.no_repeat_ngram_size, self.encoder_no_repeat_ngram_size
        return any((self.sequence_bias, self.begin_suppress_tokens, *sizes))

    @property
    def truncates(self) -> bool:
        return any((self.top_h, self.typical_p < 1, self.epsilon_cutoff, self.eta_cutoff))

    def bias(self, logits: Floats, tokens: Ids, prompt_length: int) -> None:
        """Apply the rules that come before the penalties. `tokens` include the prompt's."""
        for length, biases in self._biases.items():
            start = len(tokens) - length
            if start >= 0 and (found := biases.get(tuple(tokens[start:]))):
                ids, amounts = found
                is_known = ids < len(logits)
                logits[ids[is_known]] += amounts[is_known]
        prompt = tokens[:prompt_length]
        if self.encoder_repetition_penalty != 1:
            penalize(logits, prompt, 1 / self.encoder_repetition_penalty)
        _ban_repeats(logits, tokens, tokens, self.no_repeat_ngram_size)
        _ban_repeats(logits, tokens, prompt, self.encoder_no_repeat_ngram_size)
        if len(tokens) == prompt_length:
            logits[[id for id in self.begin_suppress_tokens if id < len(logits)]] = -np.inf

    def favour_stopping(self, logits: Floats, answer_length: int) -> None:
        if self.exponential_decay_length_penalty:
            start, factor = self.exponential_decay_length_penalty
            exponent = min(
                max(answer_length - start, 0) * elementary.log(factor), _LARGEST_EXPONENT
            )
            stops = self.possible_stops(logits)
            logits[stops] += np.abs(logits[stops]) * np.float64(elementary.exp(exponent) - 1)

    def possible_stops(self, logits: Floats) -> list[int]:
        return [id for id in self.stop_ids if id < len(logits) and logits[id] > -np.inf]

    @cached_property
    def _biases(self) -> dict[int, dict[tuple[int, ...], tuple[Ids, Floats]]]:
        """The biased tokens and their amounts, by the length and the ids of what precedes them."""
        grouped: dict[int, dict[tuple[int, ...], dict[int, float]]] = {}
        for (*lead, last), amount in self.sequence_bias.items():
            grouped.setdefault(len(lead), {}).setdefault(tuple(lead), {})[last] = amount
        return {
            length: {
                lead: (np.fromiter(amounts, np.int32), np.fromiter(amounts.values(), np.float32))
                for lead, amounts in leads.items()
            }
            for length, leads in grouped.items()
        }


def truncate(logits: Floats, params: SamplingParams, rules: GenerationRules) -> None:
    """Top-h, typical, epsilon and eta sampling: sets the logits of dropped tokens to -inf.

    Top-k, top-p and min-p are applied here too, since they come in between in transformers' order.
    """
    temperature = max(params.temperature, _LOWEST_TEMPERATURE)

    def weigh(ranked: Floats) -> tuple[Floats, Floats]:
        """Each token's probability, and its surprisal."""
        surprisals = (ranked[0] - ranked) / temperature
        surprisals += elementary.log(float(elementary.fast_exp(-surprisals).sum()))
        return elementary.fast_exp(-surprisals), surprisals

    def first(ranked: Floats, count: int | np.integer) -> Floats:
        """At least one, and all that tie with the last."""
        return ranked[: np.count_nonzero(ranked >= ranked[: max(count, 1)][-1])]

    kept = np.sort(logits[logits > -np.inf])[::-1]
    if rules.top_h:
        entropies = np.cumsum(np.multiply(*weigh(kept[:_TOP_H_CANDIDATES])))
        kept = first(kept, np.count_nonzero(entropies <= rules.top_h * entropies[-1]))
    if params.top_k:
        kept = first(kept, params.top_k)
    if params.top_p < 1:
        kept = first(kept, 1 + np.count_nonzero(weigh(kept)[0].cumsum(dtype=float) < params.top_p))
    if params.min_p:
        chances = weigh(kept)[0]
        kept = first(kept, np.count_nonzero(chances >= params.min_p * chances[0]))
    if rules.typical_p < 1:
        chances, surprisals = weigh(kept)
        distances = np.abs(surprisals - np.sum(chances * surprisals))
        order = np.argsort(distances, kind="stable")
        count = np.count_nonzero(chances[order].cumsum(dtype=float) < rules.typical_p)
        kept = kept[distances <= distances[order[: count + 1][-1]]]
    if rules.epsilon_cutoff:
        kept = first(kept, np.count_nonzero(weigh(kept)[0] >= rules.epsilon_cutoff))
    if eta := rules.eta_cutoff:
        chances, surprisals = weigh(kept)
        floor = min(eta, math.sqrt(eta) * elementary.exp(-float(np.sum(chances * surprisals))))
        kept = first(kept, np.count_nonzero(chances >= floor))
    logits[(logits < kept[-1]) | (logits > kept[0])] = -np.inf


def penalize(logits: Floats, ids: Ids, penalty: float) -> None:
    """Apply a repetition penalty, once for each token however often it is listed."""
    seen = logits[ids]
    logits[ids] = np.where(seen > 0, seen / penalty, seen * penalty)


def _ban_repeats(logits: Floats, tokens: Ids, earlier: Ids, size: int) -> None:
    """Ban whatever would end `tokens` with an n-gram of this size that `earlier` holds."""
    if 0 < size <= len(earlier):
        ngrams = sliding_window_view(earlier, size)
        starts = np.arange(len(ngrams))
        for offset, token in enumerate(tokens[len(tokens) - size + 1 :]):
            starts = starts[ngrams[starts, offset] == token]
        logits[ngrams[starts, -1]] = -np.inf
