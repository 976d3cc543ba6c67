"""The baselines against independent answers, and the engine's policy against the baselines."""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from benchmarks.replay import traces
from benchmarks.replay.caches import PerLayer, Shared, hit_rates
from benchmarks.replay.policies import Lfu, Lru, Optimum, Ouzel
from benchmarks.replay.traces import Step, Trace
from ouzel import _native

# Per cent, for LRU, LFU and Belady's rule, with 16, 32 and 64 slots for each layer.
KNOWN_HIT_RATES = {
    "gemma-4-26b-a4b": [(61.5, 79.6, 95.1), (64.5, 81.5, 95.2), (75.2, 90.0, 96.3)],
    "qwen3-30b-a3b": [(61.4, 81.8, 95.8), (63.1, 82.1, 95.8), (75.8, 91.2, 96.9)],
    "gpt-oss-120b": [(65.8, 80.3, 88.6), (58.1, 76.4, 88.5), (79.8, 88.3, 89.1)],
}


def published(name):
    if "OUZEL_ROUTES" not in os.environ:
        pytest.skip("set OUZEL_ROUTES to the folder of published routes")
    return traces.load(Path(os.environ["OUZEL_ROUTES"]) / f"{name}.npz")


def trace_of(scores, top, prompt):
    picks = np.argsort(-scores)[..., :top].astype(np.int32)
    return Trace(picks, scores.shape[-1], np.array(prompt, bool))


def shared_rate(trace, policy, slots_per_layer):
    return hit_rates(trace, trace.steps(), policy, [Shared(trace, slots_per_layer)])[0]


def fewest_misses(trace, slots):
    """Tries every choice of victims."""
    best = {frozenset(): 0}
    for token, layer in np.ndindex(trace.picks.shape[:2]):
        wanted = frozenset((layer, expert) for expert in trace.picks[token, layer])
        after = {}
        for held, misses in best.items():
            total = misses + len(wanted - held) * (not trace.prompt[token])
            others = held - wanted
            for kept in combinations(others, min(len(others), slots - len(wanted))):
                state = wanted.union(kept)
                after[state] = min(total, after.get(state, total))
        best = after
    return min(best.values())


@pytest.mark.parametrize("name", KNOWN_HIT_RATES)
def test_the_baselines_give_the_known_hit_rates(name):
    trace = published(name)
    steps = [Step(slice(i, i + 1), is_prompt=False) for i in range(len(trace.prompt))]
    for policy, expected in zip((Lru, Lfu, Optimum), KNOWN_HIT_RATES[name], strict=True):
        rates = hit_rates(trace, steps, policy, [PerLayer(trace, n) for n in (16, 32, 64)])
        assert tuple(round(100 * rate, 1) for rate in rates) == expected


@pytest.mark.parametrize("seed", range(20))
def test_no_choice_of_victims_beats_the_optimum(seed):
    random = np.random.default_rng(seed)
    prompt = np.arange(12) % 4 == seed % 5  # prompts of one row, or none
    trace = trace_of(random.normal(size=(12, 2, 4)), 2, prompt)
    slots = 1 + seed % 3
    misses = (1 - shared_rate(trace, Optimum, slots)) * trace.picks[~prompt].size
    assert round(misses) == fewest_misses(trace, 2 * slots)


def test_a_prompt_is_one_step():
    trace = trace_of(np.zeros((7, 1, 2)), 1, [1, 1, 0, 0, 1, 1, 1])
    steps = [(step.rows.start, step.rows.stop, step.is_prompt) for step in trace.steps()]
    assert steps == [(0, 2, True), (2, 3, False), (3, 4, False), (4, 7, True)]


def test_picks_that_outnumber_the_slots_pass_through_them():
    trace = trace_of(np.tile(np.arange(8), (5, 1, 1)), 4, [1, 1, 0, 0, 0])
    assert shared_rate(trace, Lfu, 1) == 0.25


def test_the_engines_policy_gains_where_routes_repeat():
    random = np.random.default_rng(0)
    phrases = random.normal(size=(6, 5, 4, 32))  # [phrase, token, layer, expert]
    scores = np.concatenate(phrases[random.integers(6, size=50)])
    trace = trace_of(scores + random.normal(0, 0.3, scores.shape), 4, np.arange(250) < 20)
    lfu, ours, optimum = (shared_rate(trace, policy, 6) for policy in (Lfu, Ouzel, Optimum))
    assert lfu + (optimum - lfu) / 4 < ours < optimum


def test_the_engines_policy_loses_little_where_counting_is_best():
    trace = traces.stationary(tokens=300, layers=6)
    lfu, ours = (1 - shared_rate(trace, policy, 16) for policy in (Lfu, Ouzel))
    assert ours < 1.05 * lfu


@pytest.mark.parametrize(("layer", "picks"), [(1, [0]), (0, [4]), (0, [-1]), (0, [])])
def test_the_binding_refuses_what_is_out_of_range(layer, picks):
    with pytest.raises((ValueError, IndexError)):
        _native.EvictionPolicy([4]).observe(layer, np.array([picks], np.int32))
