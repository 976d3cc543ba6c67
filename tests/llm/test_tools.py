"""Tools, enforced JSON and log-probabilities in the Python API."""

import json

import jsonschema
import numpy as np
import pytest

import ouzel
from tests import tiny
from tests.puppet import Puppet

ASK = [{"role": "user", "content": "Rain in Oslo?"}]
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "days": {"enum": [1, 2]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"name": "weather", "parameters": PLACE}, {"name": "clock"}]
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'
CALLS = f'<tool_call>[{OSLO}, {{"name": "clock"}}]<|end|>'


@pytest.fixture
def says(model, monkeypatch):
    puppet = Puppet(monkeypatch)
    return lambda *texts: puppet.plan(model.tokenizer, *texts)


def test_a_tool_loop_goes_on_from_the_cache(model, says):
    says(f"One moment. {CALLS}", "Rain.<|end|>")
    first = model.chat(ASK, tools=TOOLS)
    assert (first.text.strip(), first.finish_reason) == ("One moment.", "tool_calls")
    assert first.tool_calls == [
        ouzel.ToolCall(name="weather", arguments={"city": "Oslo"}),
        ouzel.ToolCall(name="clock", arguments={}),
    ]
    results = [{"role": "tool", "tool_call_id": c.id, "content": "wet"} for c in first.tool_calls]
    second = model.chat([*ASK, first.message, *results], tools=TOOLS)
    assert (second.text, second.finish_reason) == ("Rain.", "stop")
    assert second.stats.cached_tokens >= first.stats.prompt_tokens


def test_without_parallel_calls_the_first_ends_the_answer(model, says):
    says(CALLS)
    answer = model.chat(ASK, tools=TOOLS, parallel_tool_calls=False)
    assert ([c.name for c in answer.tool_calls], answer.finish_reason) == (
        ["weather"],
        "tool_calls",
    )


@pytest.mark.parametrize("whole_calls", [0, 1])
def test_an_answer_that_is_cut_inside_a_call_says_length(model, says, whole_calls):
    says(CALLS)
    answer = model.chat(ASK, tools=TOOLS, max_tokens=20 + whole_calls * len(OSLO))
    assert (len(answer.tool_calls), answer.finish_reason) == (whole_calls, "length")
    assert answer.text


def test_a_model_whose_calls_are_plain_text_is_shown_no_tool_that_it_may_not_call(model):
    options = {"seed": 1, "max_tokens": 9}
    bound = model.chat(ASK, tools=TOOLS, tool_choice="none", **options)
    plain = model.chat(ASK, **options)
    assert (bound.text, bound.stats.prompt_tokens) == (plain.text, plain.stats.prompt_tokens)


@pytest.mark.parametrize("schema", [{"type": "integer"}, {"type": "integer", "multipleOf": 7}])
def test_an_integer_ends_within_64_bits(model, says, schema):
    says("1234567890" * 5)
    answer = model.chat(ASK, schema=schema, seed=1, max_tokens=40)
    assert (answer.finish_reason, 10**15 < int(answer.text) < 2**63) == ("stop", True)


@pytest.mark.parametrize("seed", range(4))
def test_a_named_tool_is_called_with_valid_arguments_by_a_random_model(model, seed):
    answer = model.chat(ASK, tools=TOOLS, tool_choice={"name": "weather"}, seed=seed, temperature=5)
    [call] = answer.tool_calls
    assert (call.name, answer.text, answer.finish_reason) == ("weather", "", "tool_calls")
    jsonschema.validate(call.arguments, PLACE)


@pytest.mark.parametrize("seed", range(4))
def test_a_schema_is_enforced_in_chats_and_on_raw_text(model, seed):
    options = {"schema": PLACE, "seed": seed, "temperature": 5, "top_k": 40, "top_p": 0.9}
    for answer in (model.chat(ASK, **options), model.generate("JSON:", ignore_eos=True, **options)):
        assert answer.finish_reason == "stop"
        jsonschema.validate(json.loads(answer.text), PLACE)
    assert model.chat(ASK, max_tokens=3, **options).finish_reason == "length"


def test_a_grammar_takes_its_room_from_the_context_and_gives_it_back(tmp_path, smallest_budget):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=1)
    loading = {"kv_type": "float32", "prompt_cache": tmp_path}
    with ouzel.load(path, memory=smallest_budget(path, **loading), **loading) as model:
        with pytest.raises(ouzel.BudgetError, match="guided decoding") as refusal:
            model.chat(ASK, schema=PLACE)
        assert model.generate("abc", max_tokens=1).tokens

    loading["memory"] = refusal.value.smallest_bytes
    with ouzel.load(path, **loading) as model:
        longest = tiny.random_tokens(model.context)
        model.generate(longest, max_tokens=1)
        endless = {"type": "array", "minItems": 500}
        with pytest.raises(ouzel.ContextError, match="guided decoding") as overflow:
            model.generate(longest, schema=endless)
        answer = model.generate(longest[1 : overflow.value.context - 4], schema=endless)
        assert (len(answer.tokens), answer.finish_reason) == (5, "length")
        assert model.generate(longest, max_tokens=1).stats.cached_tokens > len(longest) - 32


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tools": TOOLS, "tool_choice": {"name": "nap"}}, "not among the tools"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": TOOLS, "tool_choice": "sometimes"}, "tool_choice must be"),
        ({"tools": [{"parameters": {}}]}, "no name"),
        ({"tools": TOOLS, "parallel_tool_calls": "yes"}, "True or False"),
        ({"schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"schema": "object"}, "schema"),
        ({"logprobs": 21}, "0 to 20"),
        ({"logit_bias": {tiny.VOCABULARY: 1}}, "logit_bias"),
    ],
)
def test_a_bad_argument_is_refused_by_name(model, arguments, cause):
    with pytest.raises(ouzel.RequestError, match=cause):
        model.chat(ASK, **arguments)


def test_logprobs_are_the_models_own_whatever_the_options(model):
    import torch

    prompt = tiny.random_tokens(9)
    options = {"temperature": 3, "repetition_penalty": 2, "seed": 1, "ignore_eos": True}
    answer = model.generate(prompt, max_tokens=8, logprobs=3, **options)
    expected = torch.tensor(model.logits(prompt + answer.tokens)[8:-1]).double().log_softmax(-1)
    assert answer.tokens == model.generate(prompt, max_tokens=8, **options).tokens
    for entry, token, row in zip(answer.logprobs, answer.tokens, expected, strict=True):
        assert [rival.token for rival in entry.top] == row.topk(3).indices.tolist()
        np.testing.assert_allclose(entry.logprob, row[token], atol=1e-5)  # float32's rounding
    assert (
        b"".join(entry.bytes for entry in answer.logprobs).decode(errors="replace") == answer.text
    )


def test_a_bias_and_a_frequency_penalty_weigh_against_each_other(model):
    options = {"temperature": 0, "max_tokens": 8, "logit_bias": {7: 100}, "ignore_eos": True}
    assert model.generate("abc", **options).tokens == [7] * 8
    assert model.generate("abc", frequency_penalty=40, **options).tokens.count(7) == 3
