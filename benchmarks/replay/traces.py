"""The experts that a model picked, cut into the steps that the engine would take."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Step:
    rows: slice
    is_prompt: bool


@dataclass(frozen=True)
class Trace:
    picks: NDArray[np.int32]  # [token, layer, pick], best first; -1 where a layer did not run
    experts: int  # in one layer
    prompt: NDArray[np.bool_]  # [token]

    @property
    def layers(self) -> int:
        return self.picks.shape[1]

    def steps(self) -> list[Step]:
        """A prompt is one step, and so is each generated token."""
        continues = self.prompt & np.append(False, self.prompt[:-1])
        edges = [*np.flatnonzero(~continues).tolist(), len(self.prompt)]
        return [Step(slice(a, b), bool(self.prompt[a])) for a, b in pairwise(edges)]

    def routes(self, step: Step, layer: int) -> NDArray[np.int32]:
        """The picks of the rows that the layer ran."""
        picks = self.picks[step.rows, layer]
        return picks[picks[:, 0] >= 0]


def load(path: Path) -> Trace:
    with np.load(path) as file:
        return Trace(file["experts"].astype(np.int32), int(file["n_experts"]), file["prompt"])


def stationary(tokens: int = 1000, layers: int = 12, experts: int = 128, top: int = 8) -> Trace:
    """Independent draws by Zipf's law, where counting is the best use of past picks."""
    random = np.random.default_rng(1)
    ranks = random.permuted(np.tile(np.arange(1, experts + 1), (layers, 1)), axis=1)
    scores = random.gumbel(size=(tokens, layers, experts)) - np.log(ranks)
    picks = np.argsort(-scores)[..., :top].astype(np.int32)
    return Trace(picks, experts, np.arange(tokens) < 32)
