"""Requests through the whole engine, on models whose KV cache cannot be rewound."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import ouzel
from ouzel.llm.request import Request
from tests import tiny
from tests.families import FAMILIES, case, folders

QUICK = ("gemma4-moe", "qwen3_5-moe")
SLOW = ("gpt_oss", "nemotron_h", "deepseek_v4", "bailing_hybrid")
SAMPLED = {"max_tokens": 100, "temperature": 2, "seed": 7, "ignore_eos": True}


@pytest.fixture(
    scope="module", params=[case(name, name, name in QUICK) for name in (*QUICK, *SLOW)]
)
def folder(request, tmp_path_factory):
    return folders.write_for_long_prompts(tmp_path_factory.mktemp("model"), FAMILIES[request.param])


def alone(folder, prompt):
    with ouzel.load(folder) as model:
        return model.generate(prompt, **SAMPLED)


@pytest.mark.parametrize(("shared", "least_cached"), [(300, 256), (284, 256), (256, 256), (99, 0)])
def test_a_prompt_that_parts_from_the_last_near_its_end_goes_on_from_there(
    folder, shared, least_cached
):
    first = tiny.random_tokens(300)
    second = first[:shared] + [257] * 20
    with ouzel.load(folder) as model:
        model.generate(first, **SAMPLED)
        answer = model.generate(second, **SAMPLED)
    assert least_cached <= answer.stats.cached_tokens <= shared
    assert answer.tokens == alone(folder, second).tokens


def test_a_lone_request_keeps_no_checkpoint(folder):
    prompt = tiny.random_tokens(300)
    with ouzel.load(folder) as model:
        model.engine.core.scheduler.expect_one_request()
        model.generate(prompt, **SAMPLED)
        assert model.generate(prompt, max_tokens=1).stats.cached_tokens == 0


def test_an_answers_own_tokens_are_not_processed_again(folder):
    prompt = tiny.random_tokens(50)
    with ouzel.load(folder) as model:
        history = [*prompt, *model.generate(prompt, **SAMPLED).tokens, 1]
        answer = model.generate(history, **SAMPLED)
    assert answer.stats.cached_tokens == len(history) - 2  # the last token drawn never ran
    assert answer.tokens == alone(folder, history).tokens


def test_the_smallest_budget_reaches_the_end_of_its_context(folder, smallest_budget):
    prompt, options = tiny.random_tokens(200), {**SAMPLED, "max_tokens": None}
    with ouzel.load(folder, memory=smallest_budget(folder)) as model:
        context, tokens = model.context, model.generate(prompt, **options).tokens
    with ouzel.load(folder, context=context) as model:
        assert model.generate(prompt, **options).tokens == tokens
    assert len(prompt) + len(tokens) == context


def test_threads_share_a_budget_that_holds_few_of_their_requests(folder, smallest_budget):
    prompts = [tiny.random_tokens(20 + 70 * seed, seed) for seed in range(5)]
    with ouzel.load(folder, memory=smallest_budget(folder)) as model, ThreadPoolExecutor(5) as pool:
        answers = list(pool.map(lambda prompt: model.generate(prompt, **SAMPLED), prompts))
    assert [a.tokens for a in answers] == [alone(folder, prompt).tokens for prompt in prompts]


@pytest.mark.parametrize("length", [64, 65, 512])
def test_a_request_that_only_prefills_draws_nothing_and_leaves_its_prompt_cached(folder, length):
    prompt = tiny.random_tokens(length)
    with ouzel.load(folder, context=512) as model:
        sequence = model.submit(model.prepare(Request(prompt=prompt, only_prefills=True)))
        while not sequence.is_over:
            model.step()
        assert sequence.tokens == prompt
        answer = model.generate([*prompt[:511], 1], **SAMPLED)
    assert answer.stats.cached_tokens == (length if length < 512 else 480)
    assert answer.tokens[:1] == alone(folder, [*prompt[:511], 1]).tokens[:1]
