import numpy as np
import pytest

from tests.driving import make_sampler

pytestmark = pytest.mark.usefixtures("instruction_set")


def transformers_probabilities(logits, temperature, top_k=0, top_p=1, min_p=0):
    import torch
    import transformers

    scores = torch.tensor(logits[None]) / temperature
    if top_k:
        scores = transformers.TopKLogitsWarper(top_k)(None, scores)
    if top_p < 1:
        scores = transformers.TopPLogitsWarper(top_p)(None, scores)
    if min_p:
        scores = transformers.MinPLogitsWarper(min_p)(None, scores)
    return scores.softmax(-1)[0].numpy()


@pytest.mark.parametrize("size", [7, 1031])
@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1},
        {"temperature": 0.4},
        {"temperature": 2, "top_k": 5},
        {"temperature": 1, "top_k": 5000},
        {"temperature": 1.5, "top_p": 0.8},
        {"temperature": 3, "top_p": 0.2},
        {"temperature": 1, "min_p": 0.1},
        {"temperature": 2, "top_k": 40, "top_p": 0.7, "min_p": 0.2},
    ],
)
def test_draws_follow_the_distribution_that_transformers_defines(size, options):
    logits = np.random.default_rng(size).normal(0, 2, size).astype(np.float32)
    sampler, draws = make_sampler(seed=1, **options), 10_000
    counts = np.bincount([sampler.draw(logits.copy(), i) for i in range(draws)], minlength=size)
    expected = draws * transformers_probabilities(logits, **options)
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()  # five deviations


@pytest.mark.parametrize("top_k", [1, 30, 700])
@pytest.mark.parametrize("every", [1, 2, 61, 64])
def test_top_k_keeps_exactly_k_whatever_pattern_the_logits_have(top_k, every):
    logits = np.random.default_rng(0).permutation(5000).astype(np.float32) * 1e-5
    logits[::every] += 0.1
    sampler = make_sampler(temperature=1, top_k=top_k, seed=0)
    drawn = {sampler.draw(logits.copy(), position) for position in range(16 * top_k)}
    assert drawn == set(np.argsort(-logits)[:top_k].tolist())


def test_a_draw_depends_only_on_the_seed_and_the_position():
    def draws(seed, positions):
        sampler = make_sampler(seed=seed, top_p=0.9)
        return [sampler.draw(np.zeros(5000, np.float32), position) for position in positions]

    assert draws(1, range(20)) == draws(1, range(19, -1, -1))[::-1]
    assert len({tuple(draws(seed, range(20))) for seed in (0, 1, -1, None, None)}) == 5


@pytest.mark.parametrize("temperature", [0, -0.0, 1e-40, 1e-9])
def test_the_lowest_temperatures_take_the_likeliest_token(temperature):
    logits = np.float32([-np.inf, 3, np.nextafter(np.float32(3), 4), -1e30, 0])
    assert make_sampler(temperature=temperature).draw(logits, 0) == 2


def greedy_run(logits, prompt, count, **options):
    sampler = make_sampler(prompt, temperature=0, **options)
    return [sampler.draw(np.float32(logits), position) for position in range(count)]


def test_the_repetition_penalty_counts_the_prompt_and_the_answer_once_each():
    assert greedy_run([4, 3, 2.5, 1], [0, 0], 4, repetition_penalty=2) == [1, 2, 0, 0]
    assert greedy_run([-1, -1.5, -4], [0], 2, repetition_penalty=2) == [1, 0]


def test_the_presence_penalty_counts_only_the_answer():
    assert greedy_run([4, 3, 1], [0, 1], 4, presence_penalty=2) == [0, 1, 0, 0]
