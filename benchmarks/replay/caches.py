"""Slots that hold experts as the engine's do, and the replay of a trace through them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.replay.policies import Policy, Scores
from benchmarks.replay.traces import Step, Trace

MISSES_AHEAD = 16  # that the engine reads before it has run any of them

Ids = NDArray[np.int32]


class Pool:
    """Slots that some experts compete for. They start empty."""

    def __init__(self, experts: int, slots: int) -> None:
        self._is_held = np.zeros(experts, bool)
        self._free = slots

    def use(self, wanted: Ids, scores: Scores) -> int:
        """Bring each expert in, and count the misses. None is evicted before it has run."""
        misses = wanted[~self._is_held[wanted]]
        waiting, protected = misses, wanted
        while len(waiting):
            admitted = self._admit(waiting[:MISSES_AHEAD], protected, scores)
            waiting, protected = waiting[admitted:], wanted[:0]  # all that are held have now run
        return len(misses)

    def _admit(self, misses: Ids, protected: Ids, scores: Scores) -> int:
        room = min(self._free, len(misses))
        self._free -= room
        if room < len(misses):
            is_spare = self._is_held.copy()
            is_spare[protected] = False
            victims = is_spare.nonzero()[0]
            if (needed := len(misses) - room) < len(victims):
                victims = victims[scores[victims].argpartition(needed - 1)[:needed]]
            self._is_held[victims] = False
            room += len(victims)
        self._is_held[misses[:room]] = True
        return room


class PerLayer:
    def __init__(self, trace: Trace, slots_per_layer: int) -> None:
        self._pools = [Pool(trace.experts, slots_per_layer) for _ in range(trace.layers)]

    def use(self, layer: int, wanted: Ids, scores: Scores) -> int:
        return self._pools[layer].use(wanted, scores[layer])


class Shared:
    def __init__(self, trace: Trace, slots_per_layer: int) -> None:
        self._experts = trace.experts
        self._pool = Pool(trace.layers * trace.experts, trace.layers * slots_per_layer)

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
