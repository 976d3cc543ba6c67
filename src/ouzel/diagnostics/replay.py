"""Replays a trace of routes through expert caches of any size, with the real eviction policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel import _native as native
from ouzel.memory.plan import FEWEST_SLOTS
from ouzel.tracing.file import NO_EXPERT, Integers, Trace

MISSES_AHEAD = 16  # how many misses the expert cache starts to read before it has run any

Scores = NDArray[np.floating[Any]]  # by expert; the lowest is evicted first


class SimulatedPool:
    """Simulates one pool of the expert cache: slots, at first empty, that experts compete for."""

    def __init__(self, experts: int, slots: int) -> None:
        self._is_held = np.zeros(experts, bool)
        self._free = slots

    def use(self, wanted: Integers, scores: Scores) -> int:
        """Bring each expert in, and count the misses. None is evicted before it has run."""
        misses = wanted[~self._is_held[wanted]]
        waiting, protected = misses, wanted
        while len(waiting):
            admitted = self._admit(waiting[:MISSES_AHEAD], protected, scores)
            waiting, protected = waiting[admitted:], wanted[:0]  # all that are held have now run
        return len(misses)

    def _admit(self, misses: Integers, protected: Integers, scores: Scores) -> int:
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


def replay(trace: Trace, shares: Sequence[float], is_counted: NDArray[np.bool_]) -> list[float]:
    """The hit rate of the counted records, for each share of the experts that a cache can hold."""
    counts = trace.expert_counts
    firsts, total = np.cumsum(counts) - counts, int(counts.sum())
    _, pool_of = np.unique(trace.expert_bytes, return_inverse=True)  # one for each size
    members = np.bincount(pool_of, counts)
    caches = [
        [SimulatedPool(total, max(FEWEST_SLOTS, int(share * count))) for count in members]
        for share in shares
    ]
    policy, scores = native.EvictionPolicy(counts.tolist()), np.zeros(total, np.float32)

    lookups, misses = 0, np.zeros(len(shares))
    starts = np.flatnonzero(np.diff(trace.step)) + 1
    for step in np.split(np.arange(len(trace.step)), starts):  # the indices of its records
        layers = trace.layer[step]
        policy.begin_step(int(np.bincount(layers).max()))
        for layer in np.unique(layers).tolist():
            records = step[layers == layer]
            picks = trace.experts[records]
            picks = np.ascontiguousarray(picks[:, (picks != NO_EXPERT).all(0)], np.int32)
            policy.observe(layer, picks)
            policy.write_scores(scores)
            wanted = np.unique(picks) + firsts[layer]
            missed = [cache[pool_of[layer]].use(wanted, scores) for cache in caches]
            if is_counted[records].all():
                lookups += len(wanted)
                misses += missed
    # With room for all the experts, the engine reads them at load, so nothing misses.
    rates = 1 - misses / max(1, lookups)
    return [1.0 if share >= 1 else float(rate) for share, rate in zip(shares, rates, strict=True)]
