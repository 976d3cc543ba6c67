"""From logits to the next token. A draw depends only on the logits, the seed and the position."""

import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ouzel import _native as native
from ouzel.backends.cpu import find_kernels
from ouzel.engine.options import Options
from ouzel.errors import ModelError
from ouzel.graph import Floats


class Sampler:
    """The repetition penalty counts the prompt's tokens too; the other two do not."""

    def __init__(self, options: Options, prompt: Sequence[int]) -> None:
        self._options = options
        self._kernels = find_kernels()
        self._filters = native.Filters(
            float(options.temperature),
            int(options.top_k),
            float(options.top_p),
            float(options.min_p),
        )
        self._seed = secrets.randbits(64) if options.seed is None else int(options.seed) % 2**64
        self._prompt_length = len(prompt)
        self._drawn: Counter[int] = Counter()
        bias = options.logit_bias or {}
        self._biased, self._biases = np.fromiter(bias, np.intp), np.fromiter(bias.values(), "f4")
        self._seen = np.fromiter(set(prompt) if options.repetition_penalty != 1 else (), np.intp)

    def draw(self, logits: Floats, position: int) -> int:
        """Overwrites the logits."""
        repetition, presence = self._options.repetition_penalty, self._options.presence_penalty
        frequency = self._options.frequency_penalty
        if repetition != 1:
            seen = logits[self._seen]
            logits[self._seen] = np.where(seen > 0, seen / repetition, seen * repetition)
        if presence or frequency:
            drawn, counts = (
                np.fromiter(self._drawn, np.intp),
                np.fromiter(self._drawn.values(), "f4"),
            )
            logits[drawn] -= presence + frequency * counts
        if self._options.logit_bias:
            logits[self._biased] += self._biases
        if position - self._prompt_length < self._options.min_tokens:
            stops = [token for token in self._options.rules.stop_ids if token < len(logits)]
            if np.delete(logits, stops).max() > -np.inf:  # a grammar may allow nothing else
                logits[stops] = -np.inf

        token = self._kernels.draw(logits, self._filters, self._seed, position)
        if token is None:
            raise ModelError("the model gave logits that are not numbers; download it again")

        if repetition != 1 and token not in self._seen:
            self._seen = np.append(self._seen, token)
        if presence or frequency:
            self._drawn[token] += 1
        return token

    def guess(self, logits: Floats, position: int) -> int:
        """From a draft's logits. It shares the draw's luck, so like logits give the same token."""
        return self._kernels.draw(logits, self._filters, self._seed, position) or 0
