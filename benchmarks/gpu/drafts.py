"""Drafts whose acceptance is scripted, since a twin's own are never right."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.targets import show
from ouzel.backends.held import HeldLogits
from ouzel.child import Child
from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.ngrams import Ngrams
from ouzel.engine.speculation.speculator import Speculator
from ouzel.graph import Floats
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model
from ouzel.llm.results import Stats

ACCEPTANCE = 0.7


class Speeds(NamedTuple):
    """In tokens a second."""

    plain: float
    drafted: float
    is_same_answer: bool


class Drafting:
    """Drafts in place of n-grams, which cost nothing to write. It runs in a `Child` process."""

    def __init__(self, path: Path, config: EngineConfig) -> None:
        self._model = load_model(path, replace(config, speculate="ngrams"), preloads=False)
        self._model.engine.preload(waits=True)

    def measure(self, prompt: Sequence[int], tokens: int, seed: int) -> Speeds:
        """Both timed answers repeat a first one, so they find the same experts cached."""
        script = _script([*prompt, *self._answer(prompt, tokens, seed, 0)[0]], ACCEPTANCE, seed)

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
        return answer.tokens, _decode_speed(answer.stats)


class Round(NamedTuple):
    tokens: Sequence[int]
    first: Stats  # of the answer that read the prompt
    timed: Stats  # of the same answer again


class HeadDrafting:
    """The draft head runs, and then its token is replaced. The engine decides when to draft.

    It runs in a `Child` process.
    """

    def __init__(self, path: Path, config: EngineConfig, has_head: bool) -> None:
        config = replace(config, speculate="auto" if has_head else "ngrams")
        self._model = load_model(path, config, preloads=False)
        self._is_default = self._model.engine.core.scheduler.speculator.source == "head"
        if has_head and not self._is_default:
            self._model.close()
            self._model = load_model(path, replace(config, speculate="head"), preloads=False)
        self._model.engine.preload(waits=True)

    def is_default(self) -> bool:
        """Whether `--speculate auto` takes the head in these budgets."""
        return self._is_default

    def forget(self) -> None:
        """Drop all that the engine has measured of drafts."""
        scheduler = self._model.engine.core.scheduler
        scheduler.speculator = Speculator(self._model.plan, scheduler.speculator.source)

    def measure(self, prompt: Sequence[int], tokens: int, seed: int, script: list[int]) -> Round:
        real_guess = Sampler.guess

        def guess(sampler: Sampler, logits: Floats | HeldLogits, position: int) -> int:
            real_guess(sampler, logits, position)
            return script[position]

        with patch.object(Sampler, "guess", guess), patch.object(Ngrams, "chances", lambda *_: []):
            first, timed = (
                self._model.generate(prompt, max_tokens=tokens, seed=seed, **SAMPLING)
                for _ in range(2)
            )
        return Round(timed.tokens, first.stats, timed.stats)


def report_head(
    name: str, path: Path, config: EngineConfig, prompts: Sequence[Sequence[int]], tokens: int
) -> None:
    """Time a model without the head that lies beside it, and with. Each prompt is a round."""
    with Child(HeadDrafting, path, config, False) as child:
        plain = [child.call(HeadDrafting.measure, p, tokens, s, []) for s, p in enumerate(prompts)]

    def run(child: Child, acceptance: float) -> list[Round]:
        child.call(HeadDrafting.forget)
        return [
            child.call(HeadDrafting.measure, p, tokens, s, _script([*p, *r.tokens], acceptance, s))
            for s, (p, r) in enumerate(zip(prompts, plain, strict=True))
        ]

    with Child(HeadDrafting, path, config, True) as child:
        choice = "takes" if child.call(HeadDrafting.is_default) else "leaves out"
        wrong, right = run(child, 0), run(child, ACCEPTANCE)

    print(f"{name}: `auto` {choice} the head")
    cases = {"no head": plain, "never right": wrong, f"{ACCEPTANCE:.0%} right": right}
    for label, rounds in cases.items():
        speed = median(_decode_speed(one.timed) for one in rounds)
        accepted = sum(one.timed.accepted_tokens for one in rounds)
        drafted = sum(one.timed.drafted_tokens for one in rounds)
        print(f"  {label}: decode {speed:.4g} tokens/s, {accepted} of {drafted} drafts accepted")
    without, with_head = (median(_prompt_speed(one.first) for one in own) for own in (plain, wrong))
    print(f"  prompt: {without:.5g} tokens/s without the head, and {with_head:.5g} with it")
    answers = {tuple(tuple(one.tokens) for one in rounds) for rounds in cases.values()}
    show("the answers", "the same", len(answers) == 1)


def _script(known: Sequence[int], acceptance: float, seed: int) -> list[int]:
    dice = random.Random(seed)
    return [token if dice.random() < acceptance else token ^ 1 for token in known]


def _decode_speed(stats: Stats) -> float:
    return stats.decode_tokens / stats.decode_seconds


def _prompt_speed(stats: Stats) -> float:
    return (stats.prompt_tokens - stats.cached_tokens) / stats.prompt_seconds
