"""Completions' `echo`, with which programs score a prompt, through the real engine."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import ouzel
from ouzel.llm.logprobs import Echo
from ouzel.llm.results import Logprob
from ouzel.protocols import CompletionsBody
from ouzel.protocols.encoding import encode
from tests import chats, tiny
from tests.families import FAMILIES, case, folders
from tests.puppet import Puppet
from tests.server.calling import COMPLETIONS
from tests.server.scripted import answer
from tests.server.test_async_engine import metric

SCORING = {"echo": True, "logprobs": 1, "max_tokens": 0}


def scores(server, prompt, **fields):
    result = server.ask(COMPLETIONS, prompt=prompt, **SCORING | fields)
    assert result.status == 200, result.text
    return [choice["logprobs"]["token_logprobs"] for choice in result.json["choices"]]


def assert_scores(actual, logits, ids):
    expected = torch.tensor(logits).double().log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    assert actual[0] is None
    np.testing.assert_allclose(actual[1:], expected, atol=1e-4)  # float32, and a fast exp


def test_a_prompts_logprobs_are_those_of_transformers(serve, tmp_path):
    theirs, ids = tiny.transformers_model(), tiny.random_tokens(33)
    server = serve(tiny.write_folder(tmp_path, theirs), kv_type="float32")
    assert_scores(scores(server, ids)[0], tiny.transformers_logits(theirs, ids), ids)


@pytest.mark.parametrize(
    "family",
    [
        case(name, name, name == "qwen3_5-moe")
        for name in ("qwen3_5-moe", "gemma4-moe", "gpt_oss", "nemotron_h", "deepseek_v4")
    ],
)
def test_scores_are_the_same_at_any_budget_cache_state_and_company(
    serve, tmp_path, smallest_budget, family
):
    folder, ids = (
        folders.write_for_long_prompts(tmp_path, FAMILIES[family]),
        tiny.random_tokens(150),
    )
    [alone] = scores(serve(folder), ids)
    with ouzel.load(folder) as model:
        assert_scores(alone, model.logits(ids), ids)

    server = serve(folder, memory=smallest_budget(folder, context=256), context=256)
    server.ask(COMPLETIONS, prompt=ids[:100], max_tokens=2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.ask, COMPLETIONS, prompt=ids[:120], max_tokens=40, ignore_eos=True)
        lengths = (150, 1, 2, 33, 150)
        assert scores(server, [ids[:n] for n in lengths]) == [alone[:n] for n in lengths]


def test_an_echo_precedes_the_answer_whole_or_streamed(serve, mixed_gguf):
    server, prompt = serve(mixed_gguf), "Så, 🦦!"
    fields = {"prompt": prompt, "logprobs": 2, "max_tokens": 5, "seed": 1, "ignore_eos": True}
    [plain] = server.ask(COMPLETIONS, **fields).json["choices"]
    [whole] = server.ask(COMPLETIONS, echo=True, **fields).json["choices"]
    columns, length = whole["logprobs"], len(prompt.encode())
    assert whole["text"] == prompt + plain["text"]
    assert columns["text_offset"][: length + 1] == [0, 1, 2, 2, 3, 4, 5, 5, 5, 5, 6]
    assert columns["token_logprobs"][length:] == plain["logprobs"]["token_logprobs"]
    assert columns["top_logprobs"][0] is None
    assert all(len(top) in (2, 3) for top in columns["top_logprobs"][1:])

    events = server.ask(COMPLETIONS, echo=True, stream=True, **fields).events
    chunks = [event["choices"][0] for event in events]
    assert "".join(chunk["text"] for chunk in chunks) == whole["text"]
    for name, column in columns.items():
        assert [x for c in chunks if c["logprobs"] for x in c["logprobs"][name]] == column


def test_an_echo_ends_with_the_drawn_token_even_if_that_is_a_stop(
    serve, model, mixed_gguf, monkeypatch
):
    """lm-evaluation-harness asks for one token, and drops the last entry."""
    Puppet(monkeypatch).plan(model.tokenizer, "<|end|>")
    server = serve(mixed_gguf)
    assert scores(server, "abc", max_tokens=1)[0][:-1] == scores(server, "abc")[0]


@pytest.mark.parametrize("echo", [False, True])
def test_no_tokens_warm_the_cache_and_draw_nothing(serve, mixed_gguf, echo):
    server, prompt = serve(mixed_gguf), chats.prose(100)
    result = server.ask(COMPLETIONS, prompt=prompt, max_tokens=0, echo=echo).json
    assert [(c["text"], c["finish_reason"]) for c in result["choices"]] == [
        (prompt * echo, "length")
    ]
    assert (result["usage"]["completion_tokens"], result["usage"]["total_tokens"]) == (0, 100)
    assert metric(server, "generated_tokens_total") == 0
    usage = server.ask(COMPLETIONS, prompt=f"{prompt}!").json["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == 100


def test_an_echo_that_cannot_fit_is_refused_before_its_prefill_ends(serve, mixed_gguf, gate):
    server = serve(mixed_gguf, request_memory_bytes=4 << 20)
    result = server.ask(COMPLETIONS, prompt=chats.prose(1500), **SCORING | {"logprobs": 20})
    assert (result.status, "raise --memory" in result.error) == (413, True)


@pytest.mark.parametrize("alternatives", [0, 1, 20])
def test_an_echo_takes_no_more_memory_than_it_reserves(alternatives):
    def entry(token, top=()):
        return Logprob(token=token + 999, bytes=f"🦦{token}".encode(), logprob=-token / 7, top=top)

    body = CompletionsBody.read(
        {"prompt": "a", **SCORING, "logprobs": alternatives}, is_served=True
    )
    reply = body.reply(body.request("any"))
    reply.prompt_tokens = 500
    tracemalloc.start()
    tops = (tuple(map(entry, range(1, 1 + alternatives))) for _ in range(499))
    reply.echoing(Echo("🦦100" * 500, b"a", [entry(100, top) for top in tops]))
    reply.add(answer()[-1])
    encode(reply.whole())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reply.held_bytes / 3 < peak_bytes < reply.held_bytes
