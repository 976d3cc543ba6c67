"""From logits to the next token. A draw depends only on them, the seed and the tokens before."""

import secrets
from collections.abc import Sequence

import numpy as np

from ouzel import _native as native
from ouzel.backends.cpu import find_kernels
from ouzel.engine.options import Options
from ouzel.engine.rules import penalize
from ouzel.engine.truncation import truncate
from ouzel.errors import ModelError, RequestError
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
        self._tokens = np.array(prompt, np.int32)  # and those that are drawn
        self._prompt_length = len(prompt)
        bias = options.logit_bias or {}
        self._biased, self._biases = np.fromiter(bias, np.intp), np.fromiter(bias.values(), "f4")

    def draw(self, logits: Floats, position: int) -> int:
        """Overwrites the logits."""
        options, rules, filters = self._options, self._options.rules, self._filters
        answer_length = len(self._tokens) - self._prompt_length
        rules.bias(logits, self._tokens, self._prompt_length)
        if rules.can_ban and logits.max() == -np.inf:
            raise RequestError(
                "the model's files ban every token that could come next; "
                "loosen the schema, or the bans in its generation_config.json"
            )
        self._penalize(logits)
        rules.favour_stopping(logits, answer_length)
        if options.logit_bias:
            logits[self._biased] += self._biases
        if answer_length < options.min_tokens or len(self._tokens) < rules.min_length:
            stops = rules.possible_stops(logits)
            if np.sum(logits > -np.inf) > len(stops):  # a grammar may allow nothing else
                logits[stops] = -np.inf
        if rules.truncates and options.temperature and np.isfinite(logits.max()):
            truncate(logits, options)
            filters = native.Filters(float(options.temperature), 0, 1, 0)

        token = self._kernels.draw(logits, filters, self._seed, position)
        if token is None:
            raise ModelError("the model gave logits that are not numbers; download it again")
        self._tokens = np.append(self._tokens, np.int32(token))
        return token

    def guess(self, logits: Floats, position: int) -> int:
        """From a draft's logits. It shares the draw's luck, so like logits give the same token."""
        self._penalize(logits)
        return self._kernels.draw(logits, self._filters, self._seed, position) or 0

    def _penalize(self, logits: Floats) -> None:
        options, latest = self._options, slice(-self._options.rules.penalty_last_n, None)
        if options.repetition_penalty != 1:
            penalize(logits, self._tokens[latest], options.repetition_penalty)
        if options.presence_penalty or options.frequency_penalty:
            drawn, counts = np.unique(
                self._tokens[self._prompt_length :][latest], return_counts=True
            )
            logits[drawn] -= options.presence_penalty + options.frequency_penalty * np.float32(
                counts
            )
