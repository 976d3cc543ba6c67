"""The budget changes speed, never the answer."""

import pytest

from ouzel.formats import open_checkpoint
from ouzel.memory import inventory
from ouzel.models import record_model
from tests.driving import Driver, assert_same_bits
from tests.tiny import random_tokens

TOKENS = random_tokens(150)


@pytest.fixture
def program(mixed_gguf, monkeypatch, any_kernels):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 16384)
    return record_model(open_checkpoint(mixed_gguf)).program


@pytest.mark.parametrize(
    ("pools", "steps"),
    [
        ({"tiles": 0, "slots": 1}, {}),
        ({"tiles": 0, "slots": 1}, {"chunk": 1}),
        ({"tiles": 9, "slots": 5}, {"chunk": 31}),
        ({"slots": 4}, {"chunk": 1}),
        ({"threads": 2}, {}),
        ({"threads": 7}, {"chunk": 1}),
        ({"threads": 3}, {"chunk": 65}),
        ({}, {"chunk": 1, "beside": random_tokens(700, seed=1)}),
        ({"slots": 2}, {"chunk": 33, "beside": random_tokens(30, seed=2)}),
    ],
)
def test_logits_are_identical_however_they_are_computed(program, pools, steps):
    expected = Driver(program, threads=1).logits(TOKENS)
    assert_same_bits(Driver(program, **pools).logits(TOKENS, **steps), expected)


def test_a_prompt_reads_each_expert_once_even_through_one_slot(program):
    streamed, resident = Driver(program, slots=1), Driver(program)
    for driver in (streamed, resident):
        driver.logits(TOKENS)
    for name in ("disk_bytes", "expert_lookups", "expert_hits", "weight_bytes"):
        assert len({getattr(each.backend.counters(), name) for each in (streamed, resident)}) == 1
    assert streamed.backend.counters().expert_lookups <= 3 * 24
