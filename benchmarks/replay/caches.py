"""Two ways to divide slots among layers, and the replay of a trace through them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.replay.policies import Policy, Scores
from benchmarks.replay.traces import Step, Trace
from ouzel.diagnostics.replay import SimulatedPool

Ids = NDArray[np.int32]


class PerLayer:
    def __init__(self, trace: Trace, slots_per_layer: int) -> None:
        self._pools = [SimulatedPool(trace.experts, slots_per_layer) for _ in range(trace.layers)]

    def use(self, layer: int, wanted: Ids, scores: Scores) -> int:
        return self._pools[layer].use(wanted, scores[layer])


class Shared:
    def __init__(self, trace: Trace, slots_per_layer: int) -> None:
        self._experts = trace.experts
        self._pool = SimulatedPool(trace.layers * trace.experts, trace.layers * slots_per_layer)

    def use(self, layer: int, wanted: Ids, scores: Scores) -> int:
        return self._pool.use(wanted + layer * self._experts, scores.ravel())


def hit_rates(
    trace: Trace, steps: Sequence[Step], kind: type[Policy], caches: Sequence[PerLayer | Shared]
) -> list[float]:
    """For each cache, the share of the generated tokens' picks that it held."""
    policy = kind(trace, steps)
    lookups, misses = 0, [0] * len(caches)
    for index, step in enumerate(steps):
        is_counted = not trace.prompt[step.rows.start]
        for layer in range(trace.layers):
            scores = policy.observe(index, layer)
            picks = trace.routes(step, layer)
            wanted = picks[0] if len(picks) == 1 else np.unique(picks)
            lookups += is_counted * len(wanted)
            for i, cache in enumerate(caches):
                misses[i] += is_counted * cache.use(layer, wanted, scores)
    return [1 - count / lookups for count in misses]
