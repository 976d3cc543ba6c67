"""From logits to the next token. A draw depends only on them, the seed and the tokens before."""

import secrets
from array import array
from collections.abc import Sequence

import numpy as np

from ouzel import _native as native
from ouzel.backends.held import HeldLogits
from ouzel.engine.rules import GenerationRules, penalize, truncate
from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import ModelError, RequestError
from ouzel.graph import Floats


class Sampler:
    """The repetition penalty counts the prompt's tokens too; the other two do not."""

    def __init__(
        self,
        params: SamplingParams,
        prompt: Sequence[int],
        rules: GenerationRules,
        kernels: native.Kernels,
    ) -> None:
        self._params = params
        self._rules = rules
        self._kernels = kernels
        self._filters = native.Filters(params.temperature, params.top_k, params.top_p, params.min_p)
        self._seed = secrets.randbits(64) if params.seed is None else params.seed % 2**64
        self._tokens = array("i", prompt)  # and those that are drawn
        self._prompt_length = len(prompt)
        bias = params.logit_bias or {}
        self._biased, self._biases = np.fromiter(bias, np.intp), np.fromiter(bias.values(), "f4")
        edits = (bias, params.presence_penalty, params.frequency_penalty, params.min_tokens)
        self.is_plain = rules.is_plain and params.repetition_penalty == 1 and not any(edits)

    def draw(self, logits: Floats, position: int) -> int:
        """Sample the token for this position. The logits are overwritten."""
        params, rules, filters = self._params, self._rules, self._filters
        answer_length = len(self._tokens) - self._prompt_length
        rules.bias(logits, np.asarray(self._tokens), self._prompt_length)
        if rules.can_ban and logits.max() == -np.inf:
            raise RequestError(
                "the model's files ban every token that could come next; "
                "loosen the schema, or the bans in its generation_config.json"
            )
        self._penalize(logits)
        rules.favour_stopping(logits, answer_length)
        if params.logit_bias:
            logits[self._biased] += self._biases
        if answer_length < params.min_tokens or len(self._tokens) < rules.min_length:
            stops = rules.possible_stops(logits)
            if np.sum(logits > -np.inf) > len(stops):  # a grammar may allow nothing else
                logits[stops] = -np.inf
        if rules.truncates and params.temperature and np.isfinite(logits.max()):
            truncate(logits, params, rules)
            filters = native.Filters(params.temperature, 0, 1, 0)

        return self._accept(self._kernels.draw(logits, filters, self._seed, position))

    def draw_held(self, logits: HeldLogits, position: int) -> int:
        """`draw`, on the GPU. Only a sampler that `is_plain` can."""
        return self._accept(logits.draw(self._kernels, self._filters, self._seed, position))

    def _accept(self, token: int | None) -> int:
        if token is None:
            raise ModelError("the model gave logits that are not numbers; download it again")
        self._tokens.append(token)
        return token

    def guess(self, logits: Floats | HeldLogits, position: int) -> int:
        """Sample a draft token with the random number of `draw`, so that similar logits agree."""
        if not isinstance(logits, np.ndarray):
            if self.is_plain:
                return logits.draw(self._kernels, self._filters, self._seed, position) or 0
            logits = logits.fetch()
        self._penalize(logits)
        return self._kernels.draw(logits, self._filters, self._seed, position) or 0

    def _penalize(self, logits: Floats) -> None:
        params, latest = self._params, slice(-self._rules.penalty_last_n, None)
        tokens = np.asarray(self._tokens)
        if params.repetition_penalty != 1:
            penalize(logits, tokens[latest], params.repetition_penalty)
        if params.presence_penalty or params.frequency_penalty:
            drawn, counts = np.unique(tokens[self._prompt_length :][latest], return_counts=True)
            times = counts.astype(np.float32)
            logits[drawn] -= params.presence_penalty + params.frequency_penalty * times
