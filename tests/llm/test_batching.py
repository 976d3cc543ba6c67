"""`Model.batch`."""

import itertools
import json

import numpy as np
import pytest

import ouzel
from ouzel.backends.cpu import CpuBackend
from tests import tiny
from tests.families import FAMILIES, ONE_OF_EACH_KIND, folders

SAMPLED = {"max_tokens": 12, "temperature": 2, "seed": 7, "logprobs": 0}


@pytest.fixture(scope="module", params=["granitemoe", *ONE_OF_EACH_KIND])
def folder(request, tmp_path_factory):
    return folders.write_for_long_prompts(tmp_path_factory.mktemp("model"), FAMILIES[request.param])


@pytest.fixture
def steps(monkeypatch):
    """The spans of each."""
    seen, run = [], CpuBackend.run

    def watched(backend, spans, *more):
        run(backend, spans, *more)
        seen.append(spans)

    monkeypatch.setattr(CpuBackend, "run", watched)
    return seen


def rows_of(steps):
    return sum(len(span.tokens) for spans in steps for span in spans)


@pytest.fixture(scope="module")
def answered_alone(folder):
    """Requests that share more or less of their start, and the answer that each gets alone."""
    start = tiny.random_tokens(70)
    prompts = [start[: 35 * (n % 3)] + tiny.random_tokens(1 + 7 * n % 50, n) for n in range(24)]
    requests = [{"prompt": p, "max_tokens": 1 + 5 * n % 23} for n, p in enumerate(2 * prompts)]
    with ouzel.load(folder, threads=1) as model:
        return requests, [model.generate(**SAMPLED | request) for request in requests]


@pytest.mark.parametrize("spare_bytes", [0, 3 << 20, 1 << 30])
def test_each_answer_is_the_one_it_gets_alone(folder, answered_alone, smallest_budget, spare_bytes):
    requests, expected = answered_alone
    with ouzel.load(folder, memory=smallest_budget(folder) + spare_bytes) as model:
        answers = list(model.batch(iter(requests), **SAMPLED))
    assert [answer.logprobs for answer in answers] == [answer.logprobs for answer in expected]


@pytest.mark.parametrize("max_tokens", [1, 3])
def test_a_shared_start_is_computed_once(folder, steps, max_tokens):
    start, count = tiny.random_tokens(200), 255
    prompts = [[*start, n, *tiny.random_tokens(40, n)] for n in range(count)]
    with ouzel.load(folder, speculate="off") as model:
        answers = list(model.batch(prompts, max_tokens=max_tokens, ignore_eos=True))
    assert [answer.stats.cached_tokens for answer in answers] == [0] + [200] * (count - 1)
    assert rows_of(steps) == 200 + count * (40 + max_tokens)


def test_a_batch_shares_its_reads(tmp_path, smallest_budget):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32"], experts=24)
    prompts = [tiny.random_tokens(20, seed) for seed in range(32)]
    with ouzel.load(path, memory=smallest_budget(path) + (20 << 20)) as model:
        list(model.batch(prompts, max_tokens=8, ignore_eos=True))
        together = model.engine.counters().disk_bytes
        model.generate([1] * 5 + prompts[0], max_tokens=8, ignore_eos=True)
        assert together < 32 * (model.engine.counters().disk_bytes - together) / 3


def test_answers_that_outgrow_the_budget_wait_and_stay_the_same(tmp_path, smallest_budget, steps):
    path, options = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=1), SAMPLED.copy()
    requests = [{"prompt": [n], "max_tokens": 2 if n < 8 else 400} for n in range(14)]
    with ouzel.load(path, memory=smallest_budget(path, context=800), speculate="off") as model:
        answers = list(model.batch(requests, **options, ignore_eos=True))
        assert rows_of(steps) > sum(one["max_tokens"] for one in requests)  # some began again
        expected = [model.generate(**options | one, ignore_eos=True) for one in requests]
    assert [answer.tokens for answer in answers] == [answer.tokens for answer in expected]


def test_a_text_that_needs_its_neighbours_memory_waits_for_them(model, monkeypatch):
    encode, running = model.chat_tokenizer.encode, model.engine.core.scheduler.admission.running

    def needing_much(text, lend):
        if text == "last" and not all(sequence.is_over for sequence in running):
            raise ouzel.BudgetError("tokenizing")
        return encode(text, lend)

    monkeypatch.setattr(model.chat_tokenizer, "encode", needing_much)
    requests = [{"prompt": [1], "max_tokens": 2 + n % 9} for n in range(300)]
    *_, last = model.batch([*requests, "last"], **SAMPLED)
    assert last.tokens == model.generate("last", **SAMPLED).tokens


def test_requests_have_every_form_and_a_bad_one_spoils_no_other(model):
    messages, schema = [{"role": "user", "content": "Why?"}], {"enum": ["because"]}
    good = ["Why?", [5, 6], messages, {"messages": messages, "seed": 8}]
    bad = [None, "", {"seed": 1}, {"prompt": "a", "top_k": -2}, {"messages": "a"}, [0] * 9000]
    *answers, last = model.batch([*good, *bad, {"prompt": "a", "schema": schema}], **SAMPLED)
    assert [answer.tokens for answer in answers[:4]] == [
        model.generate("Why?", **SAMPLED).tokens,
        model.generate([5, 6], **SAMPLED).tokens,
        model.chat(messages, **SAMPLED).tokens,
        model.chat(messages, **SAMPLED | {"seed": 8}).tokens,
    ]
    assert list(map(type, answers[4:])) == [ouzel.RequestError] * 5 + [ouzel.ContextError]
    assert json.loads(last.text) == "because"


@pytest.mark.parametrize(
    ("requests", "options", "message"),
    [
        ("one prompt", {}, "put it in a list"),
        ([], {"top_k": -2}, "top_k"),
        ([], {"choices": "ab"}, "list of labels"),
        ([], {"choices": ["a"]}, "2 to 1000"),
        ([], {"choices": ["a", "a"]}, "twice"),
        ([], {"choices": ["a", " "]}, "1 to 200"),
    ],
)
def test_a_fault_of_the_whole_batch_is_raised_at_once(model, requests, options, message):
    with pytest.raises(ouzel.RequestError, match=message):
        model.batch(requests, **options)


def test_an_endless_batch_is_taken_as_it_goes_and_can_be_left(model):
    numbers = itertools.count()
    answers = model.batch((f"Number {n}" for n in numbers), max_tokens=2)
    assert len(list(itertools.islice(answers, 300))) == 300
    assert next(numbers) <= 300 + 2 * 256
    answers.close()
    model.generate("Why?", max_tokens=1)
    assert model.engine.activity().spending.state < 1 << 20


def test_a_stream_is_served_in_the_middle_of_a_batch(model, steps):
    answers = model.batch({"prompt": [n % 256], "max_tokens": 40 + n} for n in range(300))
    next(answers)
    steps.clear()
    model.generate("Why?", max_tokens=5, ignore_eos=True)
    assert len(steps) <= 5


def test_probabilities_are_those_of_transformers_for_whole_labels(tmp_path, steps):
    original = tiny.transformers_model()
    with ouzel.load(tiny.write_folder(tmp_path, original), kv_type="float32") as model:
        chat = [{"role": "user", "content": "Which of these numbers is it?"}]
        (answer,) = model.batch([chat], choices=["12", "13", "1", "7", "é"])
        text = f"<|role|>user<|text|>{chat[0]['content']}<|end|><|role|>assistant<|text|>"
        ids = model.tokenizer.encode(text)
        one, two, three, seven, (accent, _) = (
            *model.tokenizer.encode("1237"),
            model.tokenizer.encode("é"),
        )

    def odds(tokens):
        exponents = np.exp(tiny.transformers_logits(original, tokens)[-1].astype(float))
        return exponents / exponents.sum()

    first, second = odds(ids), odds([*ids, one])
    first /= first[[one, seven, accent]].sum()  # É begins with the same byte as é
    expected = {
        "12": first[one] * second[two],
        "13": first[one] * second[three],
        "1": first[one] * (1 - second[two] - second[three]),
        "7": first[seven],
        "é": first[accent],
    }
    assert answer.probabilities == pytest.approx(expected, rel=1e-4)
    assert answer.text == max(expected, key=expected.get)
    assert rows_of(steps) == len(ids) + 1


def test_a_label_counts_with_a_capital_and_after_a_space_in_raw_text(model):
    (answer,) = model.batch(["Pick:"], choices=["yes", "no"])
    ids, (y, big_y, n, big_n, space) = (
        model.tokenizer.encode("Pick:"),
        model.tokenizer.encode("yYnN "),
    )
    first, second = np.exp(model.logits([*ids, space])[-2:].astype(float))
    later = second[[y, big_y]].sum() / second[[y, big_y, n, big_n]].sum()
    yes = (first[[y, big_y]].sum() + first[space] * later) / first[
        [y, big_y, n, big_n, space]
    ].sum()
    assert answer.probabilities == pytest.approx({"yes": yes, "no": 1 - yes}, rel=1e-4)


def test_labels_that_fork_share_their_document(folder, steps):
    chats = [[{"role": "user", "content": f"{n:c}" * 150}] for n in range(48, 98)]
    with ouzel.load(folder) as model:
        answers = list(model.batch(chats, choices=["11", "12", "21", "22"]))
    assert rows_of(steps) <= sum(answer.stats.prompt_tokens + 2 for answer in answers)
