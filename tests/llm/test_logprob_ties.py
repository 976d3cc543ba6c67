"""Of tokens that tie for the last of the top logprobs, the lowest ids are given, on every CPU."""

import numpy as np
import pytest

from ouzel.llm.logprobs import likeliest


@pytest.mark.parametrize("seed", range(20))
def test_the_likeliest_are_those_of_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    logprobs = -random.integers(0, 300, 2000).astype(np.float32)
    logprobs[random.random(2000) < seed / 19] = -np.inf
    count = int(random.integers(1, 21))
    assert likeliest(logprobs, count) == sorted(range(2000), key=lambda id: -logprobs[id])[:count]
