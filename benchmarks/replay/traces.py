"""The experts that a model picked, cut into the steps that the engine would take."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ouzel.graph import Floats


@dataclass(frozen=True)
class Step:
    rows: slice
    is_prompt: bool


@dataclass(frozen=True)
class Trace:
    picks: NDArray[np.int32]  # [token, layer, pick], best first; -1 where a layer did not run
    scores: Floats  # [token, layer, expert], the router's logits
    prompt: NDArray[np.bool_]  # [token]

    @property
    def layers(self) -> int:
        return self.scores.shape[1]

    @property
    def experts(self) -> int:
        """In one layer."""
        return self.scores.shape[2]

    def steps(self) -> list[Step]:
        """A prompt is one step, and so is each generated token."""
        continues = self.prompt & np.append(False, self.prompt[:-1])
        edges = [*np.flatnonzero(~continues).tolist(), len(self.prompt)]
        return [Step(slice(a, b), bool(self.prompt[a])) for a, b in pairwise(edges)]

    def routes(self, step: Step, layer: int) -> tuple[Floats, NDArray[np.int32]]:
        """The scores and picks of the rows that the layer ran."""
        scores, picks = self.scores[step.rows, layer], self.picks[step.rows, layer]
        ran = picks[:, 0] >= 0
        return scores[ran], picks[ran]


def load(path: Path) -> Trace:
    """Where a file has only the picks' weights, every other expert scores minus infinity."""
    with np.load(path) as file:
        picks, prompt = file["experts"].astype(np.int32), file["prompt"]
        if "scores" in file:
            return Trace(picks, file["scores"], prompt)
        scores = np.full((*picks.shape[:2], int(file["n_experts"])), -np.inf, np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):
            np.put_along_axis(scores, picks, np.log(file["weights"]), 2)
        return Trace(picks, scores, prompt)


def stationary(tokens: int = 1000, layers: int = 12, experts: int = 128, top: int = 8) -> Trace:
    """Independent draws by Zipf's law, where counting is the best use of past picks."""
    random = np.random.default_rng(1)
    ranks = random.permuted(np.tile(np.arange(1, experts + 1), (layers, 1)), axis=1)
    scores = (random.gumbel(size=(tokens, layers, experts)) - np.log(ranks)).astype(np.float32)
    picks = np.argsort(-scores)[..., :top].astype(np.int32)
    return Trace(picks, scores, np.arange(tokens) < 32)
