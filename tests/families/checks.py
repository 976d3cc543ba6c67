"""What must hold of a model's files, whichever tool wrote them."""

import numpy as np

from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits
from tests.families import TOKENS
from tests.in_memory import in_memory_if_repeated

FLOAT32_ERROR = 1e-4  # of the logits' range; transformers is up to 8e-6 from its own float64 run


def drive(path, **options):
    return Driver(record_model(open_checkpoint(path)).program, float32_kv=True, **options)


def assert_matches(path, expected, **options):
    """The logits of `TOKENS` are as expected, in one pass and token by token."""
    for chunk in (None, 1):
        assert_close(drive(path, **options).logits(TOKENS, chunk=chunk), expected, FLOAT32_ERROR)


def assert_within_rounding(actual, expected):
    """The logits differ no more than rounding activations to 8 bits explains.

    Rounded in the same way, mlx-lm moves by up to 0.045 of the range, and by 0.0046 on average.
    """
    assert_close(actual, expected, 0.08)
    assert np.abs(actual - expected).mean() <= 0.006 * np.ptp(expected)


def assert_same_bits_however_computed(path):
    """Neither streaming, threads, the size of chunks nor a neighbour changes a bit."""
    with in_memory_if_repeated(path) as model:
        _assert_same_bits_however_computed(record_model(open_checkpoint(model)).program)


def _assert_same_bits_however_computed(program):
    neighbour = tiny.random_tokens(300, 1)
    expected = Driver(program, threads=1).logits(TOKENS)
    for pools, steps in [
        ({"tiles": 0, "slots": 2}, {}),
        ({"tiles": 0, "slots": 2}, {"chunk": 1}),
        ({"threads": 3}, {"chunk": 2}),  # fewer rows than a convolution has taps
        ({}, {"chunk": 65}),  # more rows than a sliding window
        ({}, {"chunk": 1, "beside": neighbour}),
        ({"slots": 2}, {"chunk": 31, "beside": neighbour}),
    ]:
        assert_same_bits(Driver(program, **pools).logits(TOKENS, **steps), expected)
