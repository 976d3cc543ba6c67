"""What a trace says of a model: the skew of its experts, their repeats, and its hit rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ouzel.diagnostics.replay import replay
from ouzel.errors import RequestError
from ouzel.tracing import NO_EXPERT, Trace

_BUSIEST_SHARES = (0.1, 0.25, 0.5)
_CACHED_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_REACHES = (1, 2)  # in tokens
_MIB = 1 << 20

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Skew:
    share_of_experts: float  # the busiest of each layer
    share_of_picks: float


@dataclass(frozen=True, kw_only=True)
class Repeat:
    within_tokens: int
    share_of_picks: float | None  # None if no token has so many before it
    by_chance: float


@dataclass(frozen=True, kw_only=True)
class Caching:
    budget_bytes: int
    cached_share: float  # of the experts
    hit_rate: float


@dataclass(frozen=True, kw_only=True)
class RouteReport:
    """These names are those of `ouzel bench --trace FILE --json`, so they never change."""

    sequences: int
    prompt_tokens: int
    generated_tokens: int  # that were run: the last of an answer never is
    layers: int
    experts: int  # in all layers
    unpicked_experts: int
    skew: list[Skew]
    repeats: list[Repeat]
    recorded: Caching
    budgets: list[Caching]


def analyse(trace: Trace, budgets: Sequence[int] = ()) -> RouteReport:
    """Hit rates are those of generated tokens, or of the prompts if there are none."""
    if not len(trace.step):
        raise RequestError("the trace is empty; record one in which a model answers")
    is_counted = trace.prompt if trace.prompt.all() else ~trace.prompt
    is_picked = trace.experts != NO_EXPERT
    uses = [
        np.bincount(trace.experts[is_picked & (trace.layer == layer)[:, None]], minlength=count)
        for layer, count in enumerate(trace.expert_counts)
    ]
    budgets = sorted(budgets) or [_budget_for(trace, share) for share in _CACHED_SHARES]
    shares = [_share_at(trace, budget) for budget in budgets]
    is_first = trace.layer == trace.layer.min()
    return RouteReport(
        sequences=len(np.unique(trace.sequence)),
        prompt_tokens=int((is_first & trace.prompt).sum()),
        generated_tokens=int((is_first & ~trace.prompt).sum()),
        layers=len(uses),
        experts=int(trace.expert_counts.sum()),
        unpicked_experts=sum(int((layer == 0).sum()) for layer in uses),
        skew=[_skew(uses, share) for share in _BUSIEST_SHARES],
        repeats=[_repeat(trace, is_picked, reach) for reach in _REACHES],
        recorded=Caching(
            budget_bytes=int(trace.budget_bytes),
            cached_share=_share_at(trace, int(trace.budget_bytes)),
            hit_rate=float(trace.hit[is_picked & is_counted[:, None]].mean()),
        ),
        budgets=[
            Caching(budget_bytes=budget, cached_share=share, hit_rate=rate)
            for budget, share, rate in zip(
                budgets, shares, replay(trace, shares, is_counted), strict=True
            )
        ],
    )


def _skew(uses: list[NDArray[np.intp]], share: float) -> Skew:
    busiest = [np.sort(layer)[-max(1, round(share * len(layer))) :] for layer in uses]
    return Skew(
        share_of_experts=sum(map(len, busiest)) / sum(map(len, uses)),
        share_of_picks=float(np.concatenate(busiest).sum() / np.concatenate(uses).sum()),
    )


def _repeat(trace: Trace, is_picked: Mask, reach: int) -> Repeat:
    """How many picks the same layer also made for one of the sequence's last few tokens."""
    order = np.lexsort((trace.position, trace.layer, trace.sequence))
    later, earliest = order[reach:], order[:-reach]
    has_history = (
        (trace.sequence[later] == trace.sequence[earliest])
        & (trace.layer[later] == trace.layer[earliest])
        & (trace.position[later] == trace.position[earliest] + reach)
    )
    picks = trace.experts[later]
    is_repeat = np.zeros(picks.shape, bool)
    for back in range(1, reach + 1):
        for earlier in trace.experts[order[reach - back : -back]].T:
            is_repeat |= picks == earlier[:, None]
    judged = is_repeat[is_picked[later] & has_history[:, None]]
    density = is_picked.sum(1) / trace.expert_counts[trace.layer]
    return Repeat(
        within_tokens=reach,
        share_of_picks=float(judged.mean()) if judged.size else None,
        by_chance=float(np.mean(1 - (1 - density) ** reach)),
    )


def _budget_for(trace: Trace, share: float) -> int:
    nbytes = int(trace.other_bytes) + int(share * _expert_bytes(trace))
    return nbytes + -nbytes % _MIB


def _share_at(trace: Trace, budget_bytes: int) -> float:
    return min(1.0, max(0.0, (budget_bytes - int(trace.other_bytes)) / _expert_bytes(trace)))


def _expert_bytes(trace: Trace) -> int:
    return sum(
        int(n) * int(size) for n, size in zip(trace.expert_counts, trace.expert_bytes, strict=True)
    )
