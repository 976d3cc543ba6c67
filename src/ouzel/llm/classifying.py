"""Classifying: how likely a model is to answer with each of some labels.

The labels' tokens form a tree. Only its forks need logits, so labels that begin differently cost
nothing beyond the prompt.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ouzel import elementary
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.reasoning import skip_reasoning
from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import ContextError, RequestError, quote
from ouzel.graph import Floats
from ouzel.llm.prompts import PreparedRequest

Stem = tuple[int, ...]  # the first tokens of some labels

_MOST_LABELS = 1000
_LONGEST_LABEL = 200
_LEAST_ODDS = 1e-30


def check_labels(labels: object) -> tuple[str, ...]:
    if isinstance(labels, str) or not isinstance(labels, Sequence):
        raise RequestError(f"choices must be a list of labels, not {quote(labels)}")
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise RequestError(f"choices must be 2 to {_MOST_LABELS} labels, not {len(labels)}")
    for index, label in enumerate(labels):
        if not isinstance(label, str) or not label.strip() or len(label) > _LONGEST_LABEL:
            limit = f"1 to {_LONGEST_LABEL} characters"
            raise RequestError(f"a label of the choices must be {limit}, not {quote(label)}")
        if label in labels[:index]:
            raise RequestError(f"the label {quote(label)} is among the choices twice; drop one")
    return tuple(labels)


class Choices:
    def __init__(self, labels: Sequence[str], tokenizer: ChatTokenizer) -> None:
        self._labels = check_labels(labels)
        self._tokenizer = tokenizer
        # Text may go on with a space, and a new answer in a chat does not begin with one.
        self._trees = {True: self._tree([""]), False: self._tree(["", " "])}

    def probes(self, prompt: PreparedRequest) -> Iterator[tuple[Stem, PreparedRequest]]:
        """A prompt for each fork of the tree, the root first. Their logits decide the label."""
        if prompt.grammar or prompt.tool_config.allowed:
            raise RequestError("choices cannot be combined with a schema or tools; drop one")
        start = prompt.tokens
        if prompt.is_chat:
            start = start + skip_reasoning(self._tokenizer, start)
        forks = self._tree_for(prompt).forks
        if (count := len(start) + max(map(len, forks))) > prompt.context:
            message = f"with a label the prompt has {count} tokens, and the context holds"
            raise ContextError(f"{message} {prompt.context}; shorten it", count, prompt.context)
        params = SamplingParams(max_tokens=1, temperature=0)
        prompt = replace(prompt, params=params, rules=GenerationRules(), progress=None)
        for stem, tokens in forks.items():
            yield stem, replace(prompt, tokens=[*start, *stem], probed=tuple(tokens))

    def probabilities(
        self, prompt: PreparedRequest, logprobs: Mapping[Stem, Floats]
    ) -> dict[str, float]:
        """Each label's probability. They add up to 1: tokens that begin no label are left out."""
        shares = dict.fromkeys(self._labels, 0.0)
        for label, share in self._tree_for(prompt).divide((), 1, logprobs):
            shares[label] += share
        return shares

    def _tree_for(self, prompt: PreparedRequest) -> "_Tree":
        return self._trees[prompt.is_chat and not prompt.is_continued]

    def _tree(self, leads: list[str]) -> "_Tree":
        """A label also counts with a capital letter, unless that makes it another label."""
        skipped = len(self._tokenizer.encode(""))  # a token that starts every prompt

        def spell(text: str) -> Stem:
            escaped = self._tokenizer.special_tokens.escape(text)
            return tuple(self._tokenizer.encode(escaped)[skipped:])

        leaves: dict[Stem, str] = {}
        for label in self._labels:
            if (twin := leaves.setdefault(spell(label), label)) != label:
                raise RequestError(f"to this model {quote(twin)} is {quote(label)}; rename one")
        for label in self._labels:
            for text in (label, label[0].upper() + label[1:]):
                for lead in leads:
                    leaves.setdefault(spell(lead + text), label)
        return _Tree(leaves)


class _Tree:
    def __init__(self, leaves: dict[Stem, str]) -> None:
        self._leaves = leaves
        self._below: defaultdict[Stem, set[str]] = defaultdict(set)
        nexts: defaultdict[Stem, set[int]] = defaultdict(set)
        for stem, label in leaves.items():
            self._below[stem].add(label)
            for depth, token in enumerate(stem):
                self._below[stem[:depth]].add(label)
                nexts[stem[:depth]].add(token)
        self._nexts = {stem: sorted(tokens) for stem, tokens in nexts.items()}
        self.forks = {
            stem: tokens
            for stem, tokens in sorted(self._nexts.items())
            if len(self._below[stem]) > 1 and len(tokens) + (stem in leaves) > 1
        }

    def divide(
        self, stem: Stem, share: float, logprobs: Mapping[Stem, Floats]
    ) -> Iterator[tuple[str, float]]:
        """Pass a share of the probability down to the labels below `stem`."""
        while len(self._below[stem]) > 1 and stem not in self.forks:
            stem = (*stem, *self._nexts[stem])
        if stem not in self.forks:
            yield min(self._below[stem]), share
            return
        odds = elementary.exp_each(logprobs[stem].astype(np.float64)) + _LEAST_ODDS
        # A label that begins another one ends wherever the other does not go on.
        ending = max(0, 1 - odds.sum()) if stem in self._leaves else 0
        total = odds.sum() + ending
        if ending:
            yield self._leaves[stem], float(share * ending / total)
        for token, own in zip(self.forks[stem], odds, strict=True):
            yield from self.divide((*stem, token), float(share * own / total), logprobs)
