"""The CPU's attention drops weights below e^-32, so that a GPU never meets their tiny products."""

import numpy as np
import pytest

from tests.backends.bench import ROUNDING
from tests.driving import Driver, assert_close
from tests.offload.programs import Programs

pytestmark = [
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.parametrize("is_latent", [False, True]),
]


def attend(folder, is_latent, scores, values, threads):
    """Every query gives each position the same score."""
    make, queries = Programs(folder), np.tile([0.0, 1.0], (len(scores), 1))
    entries = np.stack([values, scores], 1)
    if is_latent:
        program = make.latent_attention(queries, entries, value_size=1, scale=1)
    else:
        program = make.attention(queries, entries, entries, 2, 1)
    return Driver(program, threads=threads, float32_kv=True).logits([*range(len(scores))])[:, 0]


def test_a_weight_is_zero_just_below_the_floor_and_exact_just_above(tmp_path, is_latent):
    results = attend(tmp_path, is_latent, [0, -32.01, -31.99], [0, 1e20, 1], threads=1)
    assert results[1] == 0
    assert results[2] == pytest.approx(np.exp(-31.99), rel=1e-5, abs=0)


def test_many_dropped_weights_cost_no_accuracy(tmp_path, is_latent):
    """The scores lie on both sides of the floor, and the largest come now first, now last."""
    chance = np.random.default_rng(0)
    scores, values = chance.uniform(-36, -12, 700), chance.uniform(1, 2, 700)
    scores[[0, 350, 699]], values[[0, 350, 699]] = [0, 9, 42], [-1, 0, 1]
    actual, expected = (attend(tmp_path, is_latent, scores, values, n) for n in (1, None))
    assert_close(actual, expected, ROUNDING)
