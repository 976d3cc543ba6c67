"""Each policy gives every expert a score, and the lowest is evicted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.replay.traces import Step, Trace
from ouzel import _native

Scores = NDArray[np.floating[Any]]  # [layer, expert]


class Policy(ABC):
    def __init__(self, trace: Trace, steps: Sequence[Step]) -> None:
        self._trace = trace
        self._steps = steps

    @abstractmethod
    def observe(self, step: int, layer: int) -> Scores:
        """Called for each layer of each step, in order."""


class Lru(Policy):
    def __init__(self, trace: Trace, steps: Sequence[Step]) -> None:
        super().__init__(trace, steps)
        self._times = np.zeros((trace.layers, trace.experts))
        self._now = 0

    def observe(self, step: int, layer: int) -> Scores:
        picks = np.sort(self._trace.routes(self._steps[step], layer)).ravel()  # as they run
        np.maximum.at(self._times[layer], picks, self._now + 1 + np.arange(len(picks)))
        self._now += len(picks)
        return self._times


class Lfu(Lru):
    """Counts every use, never ages, and breaks ties by recency."""

    def __init__(self, trace: Trace, steps: Sequence[Step]) -> None:
        super().__init__(trace, steps)
        self._counts = np.zeros_like(self._times)
        self._scores = np.zeros_like(self._times)

    def observe(self, step: int, layer: int) -> Scores:
        times = super().observe(step, layer)[layer]
        np.add.at(self._counts[layer], self._trace.routes(self._steps[step], layer), 1)
        self._scores[layer] = self._counts[layer] * (self._trace.picks.size + 1) + times
        return self._scores


class Optimum(Policy):
    """Belady's rule: evict the expert whose next use is furthest away.

    A prompt's misses are not counted, so an expert that a prompt needs next is not worth keeping.
    """

    def __init__(self, trace: Trace, steps: Sequence[Step]) -> None:
        super().__init__(trace, steps)
        never = len(steps) * trace.layers
        self._next_uses = np.empty((len(steps), trace.layers, trace.experts), np.int32)
        next_uses = np.full((trace.layers, trace.experts), never)
        for index, step in reversed(list(enumerate(steps))):
            self._next_uses[index] = next_uses
            for layer in range(trace.layers):
                now = never if step.is_prompt else index * trace.layers + layer
                next_uses[layer, trace.routes(step, layer)] = now
        self._scores = -next_uses.astype(np.float64)

    def observe(self, step: int, layer: int) -> Scores:
        self._scores[layer] = -self._next_uses[step, layer]
        return self._scores


class Ouzel(Policy):
    """The engine's own class."""

    def __init__(self, trace: Trace, steps: Sequence[Step]) -> None:
        super().__init__(trace, steps)
        self._policy = _native.EvictionPolicy([trace.experts] * trace.layers)
        self._scores = np.zeros((trace.layers, trace.experts), np.float32)

    def observe(self, step: int, layer: int) -> Scores:
        rows = self._steps[step].rows
        if layer == 0:
            self._policy.begin_step(rows.stop - rows.start)
        self._policy.observe(layer, self._trace.routes(self._steps[step], layer))
        self._policy.write_scores(self._scores.ravel())
        return self._scores
