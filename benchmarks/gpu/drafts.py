"""Drafts whose acceptance is scripted, since a twin's own are never right."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.engine.speculation.ngrams import Ngrams
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model

ACCEPTANCE = 0.7


class Speeds(NamedTuple):
    """In tokens a second."""

    plain: float
    drafted: float
    is_same_answer: bool


class Drafting:
    """It runs in a `Child` process."""

    def __init__(self, path: Path, config: EngineConfig) -> None:
        self._model = load_model(path, config, preloads=False)
        self._model.engine.preload(waits=True)

    def measure(self, prompt: Sequence[int], tokens: int, seed: int) -> Speeds:
        """Both timed answers repeat a first one, so they find the same experts cached."""
        dice, known = random.Random(seed), [*prompt, *self._answer(prompt, tokens, seed, 0)[0]]
        script = [token if dice.random() < ACCEPTANCE else token ^ 1 for token in known]

        def draft(ngrams: Ngrams, count: int) -> list[int]:
            return script[len(ngrams._tokens) :][:count]

        with patch.object(Ngrams, "draft", draft):
            plain, drafted = (self._answer(prompt, tokens, seed, p) for p in (0, ACCEPTANCE))
        return Speeds(plain[1], drafted[1], plain[0] == drafted[0])

    def _answer(
        self, prompt: Sequence[int], tokens: int, seed: int, chance: float
    ) -> tuple[Sequence[int], float]:
        with patch.object(Ngrams, "chances", lambda _, most: [chance] * most):
            answer = self._model.generate(prompt, max_tokens=tokens, seed=seed, **SAMPLING)
        return answer.tokens, answer.stats.decode_tokens / answer.stats.decode_seconds
