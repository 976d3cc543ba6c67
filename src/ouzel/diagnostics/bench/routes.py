"""What a trace says of a model: the skew of its experts, their repeats, and its hit rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ouzel.diagnostics.layout import bar, table
from ouzel.diagnostics.replay import replay
from ouzel.errors import RequestError
from ouzel.sizes import format_size
from ouzel.tracing import NO_EXPERT, Trace

_BUSIEST_SHARES = (0.1, 0.25, 0.5)
_CACHED_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_REACHES = (1, 2)  # in tokens
_MIB = 1 << 20
_BAR_COLUMNS = 30


@dataclass(frozen=True, kw_only=True)
class Skew:
    share_of_experts: float  # the busiest of each layer
    share_of_picks: float

    def __str__(self) -> str:
        busiest, picks = self.share_of_experts, self.share_of_picks
        return f"  the busiest {busiest:3.0%} of each layer get {picks:.0%} of the picks"


@dataclass(frozen=True, kw_only=True)
class Repeat:
    within_tokens: int
    share_of_picks: float | None  # None if no token has so many before it
    by_chance: float

    def __str__(self) -> str:
        reach = f"  within {self.within_tokens} token{'s' * (self.within_tokens > 1)}"
        if self.share_of_picks is None:
            return f"{reach}: the trace is too short to tell"
        return f"{reach}: {self.share_of_picks:.0%} of picks ({self.by_chance:.0%} by chance)"


@dataclass(frozen=True)
class Caching:
    budget_bytes: int
    cached_share: float  # of the experts
    hit_rate: float

    def row(self) -> dict[str, str]:
        return {
            "budget": format_size(self.budget_bytes),
            "experts cached": f"{self.cached_share:.0%}",
            "hit rate": f"{self.hit_rate:.1%}",
            "": bar(self.hit_rate, _BAR_COLUMNS),
        }


@dataclass(frozen=True, kw_only=True)
class RouteReport:
    """The fields are the keys of `ouzel bench --trace FILE --json`, so they never change."""

    sequences: int
    prompt_tokens: int
    generated_tokens: int  # without each answer's last, which never passes through the model
    layers: int
    experts: int  # in all layers
    unpicked_experts: int
    skew: list[Skew]
    repeats: list[Repeat]
    recorded: Caching
    budgets: list[Caching]

    def __str__(self) -> str:
        hit_rate, budget = self.recorded.hit_rate, format_size(self.recorded.budget_bytes)
        lines = [
            f"{self.sequences} sequence(s): {self.prompt_tokens:,} tokens of prompts and "
            f"{self.generated_tokens:,} generated",
            f"{self.experts:,} experts in {self.layers} layers, "
            f"of which {self.unpicked_experts:,} were never picked",
            "\nHow skewed they are:",
            *map(str, self.skew),
            "\nHow often they repeat:",
            *map(str, self.repeats),
            "\nThe hit rate at each budget, by a replay through the cache:",
            table([caching.row() for caching in self.budgets]),
            f"\nThe run itself hit {hit_rate:.1%}, in {budget}.",
        ]
        return "\n".join(lines)


def analyse(trace: Trace, budgets: Sequence[int] = ()) -> RouteReport:
    """Report on a trace. Hit rates count the generated tokens, or the prompts if there are none."""
    if not len(trace.step):
        raise RequestError("the trace is empty; record one in which a model answers")
    is_counted = trace.prompt if trace.prompt.all() else ~trace.prompt
    is_picked = trace.experts != NO_EXPERT
    uses = [
        np.bincount(trace.experts[is_picked & (trace.layer == layer)[:, None]], minlength=count)
        for layer, count in enumerate(trace.expert_counts)
    ]
    other_bytes = int(trace.other_bytes)
    expert_bytes = int(trace.expert_counts.astype(object) @ trace.expert_bytes)  # cannot overflow

    def share_at(budget_bytes: int) -> float:
        return min(1.0, max(0.0, (budget_bytes - other_bytes) / expert_bytes))

    defaults = (other_bytes + int(share * expert_bytes) for share in _CACHED_SHARES)
    budgets = sorted(budgets) or [nbytes + -nbytes % _MIB for nbytes in defaults]
    shares = list(map(share_at, budgets))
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
            cached_share=share_at(int(trace.budget_bytes)),
            hit_rate=float(trace.hit[is_picked & is_counted[:, None]].mean()),
        ),
        budgets=list(map(Caching, budgets, shares, replay(trace, shares, is_counted))),
    )


def _skew(uses: list[NDArray[np.intp]], share: float) -> Skew:
    busiest = [np.sort(layer)[-max(1, round(share * len(layer))) :] for layer in uses]
    return Skew(
        share_of_experts=sum(map(len, busiest)) / sum(map(len, uses)),
        share_of_picks=float(np.concatenate(busiest).sum() / np.concatenate(uses).sum()),
    )


def _repeat(trace: Trace, is_picked: NDArray[np.bool_], reach: int) -> Repeat:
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
