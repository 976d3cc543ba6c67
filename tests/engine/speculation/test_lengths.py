"""The length of a draft follows the clock and the odds."""

import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ouzel
from ouzel.backends.cpu import CpuBackend
from ouzel.engine import chunked_prefill
from ouzel.engine.speculation.ngrams import Ngrams
from tests import tiny
from tests.puppet import Puppet

PASSAGE = "".join(random.Random(0).choices("abcdefghijklmnopqrstuvwxyz", k=400))
NOISE = "".join(random.Random(1).choices("abcdef", k=400))


@pytest.fixture
def seconds_for(monkeypatch, tmp_path):
    """How long an answer takes, against a step for each token, if a further row costs so much."""
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=1)
    clock, run, puppet = [0], CpuBackend.run, Puppet(monkeypatch)
    monkeypatch.setattr(chunked_prefill, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def measure(answer, row_cost):
        def timed(backend, spans, *more):
            clock[0] += 1 + row_cost * (len(spans[0].tokens) - 1)
            run(backend, spans, *more)

        monkeypatch.setattr(CpuBackend, "run", timed)
        with ouzel.load(path) as model:
            puppet.plan(model.tokenizer, answer)
            result = model.generate(PASSAGE, max_tokens=len(answer))
        assert result.text == answer
        return result.stats.decode_seconds / result.stats.decode_tokens

    return measure


@pytest.mark.parametrize(
    ("answer", "row_cost", "most"),
    [(PASSAGE, 0.05, 0.2), (PASSAGE, 0.5, 0.6), (PASSAGE, 2, 1.3), (NOISE, 0.6, 1.03)],
    ids=["a copy, cheap rows", "a copy, dear rows", "a copy, rows that never pay", "noise"],
)
def test_drafts_are_as_long_as_pays(seconds_for, answer, row_cost, most):
    assert seconds_for(answer, row_cost) < most


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from([0, 1, 0xD800, 260_000]), min_size=1, max_size=60), st.data())
def test_a_draft_copies_what_followed_the_same_ending(text, data):
    tokens = text[: data.draw(st.integers(1, len(text)))]
    ngrams = Ngrams(tokens)
    tokens += text[len(tokens) :]
    ngrams.catch_up()
    followers = {text[end] for end in range(2, len(text)) if text[end - 2 : end] == text[-2:]}
    assert bool(ngrams.chances(3)) == bool(followers)
    if followers:
        assert ngrams.draft(3)[0] in followers


def test_the_longest_ending_wins_and_a_cycle_goes_on():
    assert Ngrams([1, 2, 3, 4, 9, 9, 2, 3, 5, 1, 2, 3]).draft(2) == [4, 9]
    assert Ngrams([7, 8, 7, 8]).draft(5) == [7, 8, 7, 8, 7]
