"""Whatever is guessed, the answer is the one that a step for each token gives."""

import random

import pytest

import ouzel
from ouzel.engine.speculation.estimates import DraftCostModel
from ouzel.engine.speculation.ngrams import Ngrams
from tests import tiny
from tests.families import FAMILIES, ONE_OF_EACH_KIND, case, folders

PROMPT = tiny.random_tokens(45)
SAMPLED = {"max_tokens": 90, "temperature": 1.5, "seed": 7, "ignore_eos": True, "logprobs": 1}


@pytest.fixture(scope="module", params=[case(n, n, n in ONE_OF_EACH_KIND) for n in FAMILIES])
def folder(request, tmp_path_factory):
    return folders.write_published(tmp_path_factory.mktemp("model"), FAMILIES[request.param])


@pytest.fixture
def guess(monkeypatch):
    """Makes every step draft from the given texts, with one token in five wrong."""
    chance = random.Random(0)

    def from_texts(*texts):
        def draft(ngrams, count):
            known = ngrams._tokens
            text = next((text for text in texts if text[: len(known)] == known), [])
            tokens = [*text[len(known) :], *[0] * count][:count]
            return [token if chance.random() < 0.8 else 1 for token in tokens]

        monkeypatch.setattr(Ngrams, "draft", draft)
        monkeypatch.setattr(
            Ngrams, "chances", lambda _, most: [1] * min(most, chance.randint(1, 12))
        )
        monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)

    return from_texts


def plain(path, prompt=PROMPT, device="cpu", **options):
    with ouzel.load(path, speculate="off", device=device) as model:
        answer = model.generate(prompt, **SAMPLED | options)
    assert answer.stats.drafted_tokens == 0
    return answer


def test_drafts_change_no_bit_and_leave_a_state_to_go_on_from(folder, guess):
    expected = plain(folder)
    history = [*PROMPT, *expected.tokens, 5]
    guess(history)
    with ouzel.load(folder) as model:
        answer = model.generate(PROMPT, **SAMPLED)
        later = model.generate(history, **SAMPLED)
    assert answer.logprobs == expected.logprobs
    assert 30 < answer.stats.accepted_tokens < answer.stats.drafted_tokens
    assert later.stats.cached_tokens == len(history) - 2
    assert later.logprobs == plain(folder, history).logprobs


def test_drafts_keep_to_a_small_budget_and_its_context(folder, guess, smallest_budget):
    with ouzel.load(folder, memory=smallest_budget(folder), context=512) as model:
        prompt = tiny.random_tokens(model.context - 60)
        expected = plain(folder, prompt, max_tokens=60)
        guess(prompt + expected.tokens)
        answer = model.generate(prompt, **SAMPLED)
    assert (answer.logprobs, answer.stats.accepted_tokens > 0) == (expected.logprobs, True)


def test_sequences_of_a_batch_draft_together(folder, guess):
    prompts = [tiny.random_tokens(20 + seed, seed) for seed in range(4)]
    expected = [plain(folder, prompt, max_tokens=30) for prompt in prompts]
    guess(*(prompt + answer.tokens for prompt, answer in zip(prompts, expected, strict=True)))
    with ouzel.load(folder) as model:
        answers = list(model.batch(prompts, **SAMPLED | {"max_tokens": 30}))
    assert [answer.logprobs for answer in answers] == [answer.logprobs for answer in expected]
    assert all(answer.stats.accepted_tokens for answer in answers)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0},
        {"repetition_penalty": 1.5, "frequency_penalty": 0.5},
        {"ignore_eos": False, "logit_bias": {tiny.END: 3}},
        {"stop": list("abcdefg")},
        {"schema": {"type": "array", "items": {"type": "integer"}, "minItems": 5}},
    ],
    ids=["greedy", "penalties", "stop token", "stop string", "schema"],
)
def test_every_option_sees_one_token_at_a_time(mixed_gguf, model, guess, options):
    expected = plain(mixed_gguf, **options)
    guess(PROMPT + expected.tokens + [tiny.END])
    answer = model.generate(PROMPT, **SAMPLED | options)
    assert (answer.text, answer.tokens) == (expected.text, expected.tokens)
    assert answer.finish_reason == expected.finish_reason
    assert answer.stats.accepted_tokens > 0


@pytest.mark.slow
def test_a_gpu_drafts_by_default_and_to_the_same_end(tmp_path, gpu, guess):
    folder = folders.write_published(tmp_path, FAMILIES["qwen3_5-moe"])
    expected = plain(folder, device="cuda", max_tokens=25)
    guess(PROMPT + expected.tokens)
    for speculate in ("auto", "off"):
        with ouzel.load(folder, device="cuda", speculate=speculate) as model:
            answer = model.generate(PROMPT, **SAMPLED | {"max_tokens": 25})
        assert answer.logprobs == expected.logprobs
        assert bool(answer.stats.accepted_tokens) == (speculate == "auto")


def test_a_trace_has_no_drafts(mixed_gguf, tmp_path, guess):
    guess(PROMPT + plain(mixed_gguf).tokens)
    with ouzel.load(mixed_gguf, trace=tmp_path / "trace.npz") as model:
        assert model.generate(PROMPT, **SAMPLED).stats.drafted_tokens == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speculate": True}, "auto, off, ngrams or head"),
        ({"speculate": "ngrams", "trace": "trace.npz"}, "no place for drafts"),
        ({"speculate": "head"}, "not a Qwen3.5"),
    ],
)
def test_what_cannot_be_done_is_refused(mixed_gguf, options, message):
    with pytest.raises(ouzel.OuzelError, match=message):
        ouzel.load(mixed_gguf, **options)
