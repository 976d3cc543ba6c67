"""The filters that only a model's files can ask for: top-h, typical, epsilon and eta sampling.

Most of them work on what top-k, top-p and min-p leave, so those are applied here too.
"""

import numpy as np

from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampling_params import SamplingParams
from ouzel.graph import Floats

_TOP_H_CANDIDATES = 100
_LOWEST_TEMPERATURE = 1e-20  # that logits can be divided by


def truncate(logits: Floats, params: SamplingParams, rules: GenerationRules) -> None:
    """Set the logits of the dropped tokens to -inf, filtering in transformers' order."""
    temperature = max(params.temperature, _LOWEST_TEMPERATURE)

    def weigh(ranked: Floats) -> tuple[Floats, Floats]:
        """Each token's probability, and its surprisal."""
        surprisals = (ranked[0] - ranked) / temperature
        surprisals += np.log(np.exp(-surprisals).sum())
        return np.exp(-surprisals), surprisals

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
        floor = min(eta, eta**0.5 * np.exp(-np.sum(chances * surprisals)))
        kept = first(kept, np.count_nonzero(chances >= floor))
    logits[(logits < kept[-1]) | (logits > kept[0])] = -np.inf
