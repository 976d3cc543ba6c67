import json
import math

import openai
import pytest

from ouzel.chat.tools import make_tool_config
from ouzel.errors import ContextError, ReadError
from ouzel.llm.results import Logprob
from tests.server.calling import CHAT, HI, IMAGE_NOTE, WEATHER
from tests.server.scripted import MODEL, Wait, answer, call, text, thought

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]


@pytest.fixture(params=["whole", "streamed"])
def complete(request, server):
    def streamed(**fields):
        usage = {"include_usage": True}
        with server.openai.chat.completions.stream(stream_options=usage, **fields) as stream:
            return stream.until_done().current_completion_snapshot  # the final one raises if cut

    ask = streamed if request.param == "streamed" else server.openai.chat.completions.create
    return lambda messages=HI, **fields: ask(model="any", messages=messages, **fields)


def test_an_answer_has_its_text_reasoning_and_usage(server, complete):
    server.service.plan(answer("", thought("Hm"), thought("m."), "Hel", "", "lo\u2028🦦"))
    completion = complete()
    (choice,) = completion.choices
    assert (choice.message.content, choice.message.reasoning_content) == ("Hello\u2028🦦", "Hmm.")
    assert (choice.finish_reason, choice.logprobs, completion.model) == ("stop", None, MODEL)
    usage = completion.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (900, 7, 907)
    assert usage.prompt_tokens_details.cached_tokens == 800
    assert usage.completion_tokens_details.reasoning_tokens == 3


def test_a_tool_loop_runs_for_several_turns(server, complete):
    server.service.plan(
        answer(thought("Both."), call("weather", city="Oslo"), "And", call("weather", city="Å")),
        answer(call("weather")),
        answer("Cold."),
    )
    history, seen = list(HI), []
    while (choice := complete(history, tools=TOOLS).choices[0]).finish_reason == "tool_calls":
        history.append(choice.message.model_dump())
        for made in choice.message.tool_calls:
            seen.append(json.loads(made.function.arguments))
            history.append({"role": "tool", "tool_call_id": made.id, "content": "2 °C"})

    assert seen == [{"city": "Oslo"}, {"city": "Å"}, {}]
    assert choice.message.content == "Cold."
    _, first, *results, second, _ = server.service.last.messages
    assert (first["content"], first["reasoning_content"]) == ("And", "Both.")
    assert [made["id"] for made in first["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert (second["content"], second.get("reasoning_content")) == ("", None)
    function = second["tool_calls"][0]["function"]
    assert function.pop("parsed_arguments", None) is None  # the SDK adds it to a streamed call
    assert function == {"name": "weather", "arguments": "{}"}
    assert [tool["function"] for tool in server.service.last.tools] == [TOOLS[0]["function"]]


def test_a_cut_call_is_a_length_and_may_come_back_in_history(server, complete):
    server.service.plan(answer(call("weather", city="Oslo"), "", reason="length"))
    assert complete().choices[0].finish_reason == "length"

    broken = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"ci'}}
    complete([*HI, {"role": "assistant", "tool_calls": [broken]}])
    assert server.service.last.messages[1]["tool_calls"] == [broken]


def test_logprobs_lose_no_byte_of_a_split_character(server, complete):
    def scored(raw):
        top = (Logprob(token=2, bytes=b"no", logprob=-math.inf),)
        return Logprob(token=1, bytes=raw, logprob=-0.5, top=top)

    server.service.plan(
        answer(
            thought("Hm", logprob=scored(b"Hm")),
            text("", logprob=scored(b"\xf0\x9f")),
            text("🦦", logprob=scored(b"\xa6\xa6")),
        )
    )
    entries = complete(logprobs=True, top_logprobs=1).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == "🦦"
    assert entries[0].token == r"\xf0\x9f"
    assert [(top.token, top.logprob) for top in entries[1].top_logprobs] == [("no", -9999)]
    assert server.service.last.options == {"logprobs": 1}


@pytest.mark.usefixtures("short_waits")
def test_waiting_leaves_the_answer_clean(server, complete):
    server.service.plan(answer(Wait(0.1), "Hello", after=0.05))
    assert complete().choices[0].message.content == "Hello"


@pytest.mark.parametrize("includes_usage", [True, False])
def test_usage_comes_in_a_last_chunk_if_asked_for(server, includes_usage):
    result = server.ask(CHAT, stream=True, stream_options={"include_usage": includes_usage})
    *others, last = result.events
    assert result.text.endswith("data: [DONE]\n\n")
    assert (last["choices"] == []) == bool(last["usage"]) == includes_usage
    assert not any(chunk["usage"] for chunk in others)
    assert len({chunk["id"] for chunk in result.events}) == 1


def test_a_long_prompt_gets_the_code_that_agents_compact_on(server, complete):
    server.service.plan([ContextError("too long", 9000, 8192)])
    with pytest.raises(openai.BadRequestError) as refusal:
        complete()
    assert refusal.value.code == "context_length_exceeded"


def test_a_failure_in_mid_answer_raises_in_the_sdk(server, complete):
    server.service.plan(answer("Hel", ReadError("the disk is gone")))
    with pytest.raises(openai.APIError, match="the disk is gone"):
        complete()


@pytest.mark.parametrize("role", ["system", "developer", "user", "assistant", "tool"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ""),
        ({"content": None, "tool_calls": [], "name": ""}, ""),
        ({"content": [{"type": "text", "text": t} for t in ("a", "b ", "", "c")]}, "ab c"),
        ({"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, IMAGE_NOTE),
        ({"content": [{"type": "input_audio", "text": 3}]}, IMAGE_NOTE.replace("image", "audio")),
        ({"content": [{"type": "file", "file": {}}]}, IMAGE_NOTE.replace("image", "file")),
    ],
)
def test_content_becomes_one_string(server, role, fields, expected):
    message, _ = server.request_for(CHAT, messages=[{"role": role, **fields}, *HI]).messages
    assert (message["role"], message["content"]) == (role, expected)


def _named(name):
    return {"type": "function", "function": {"name": name}}


@pytest.mark.parametrize(
    ("fields", "name", "expected"),
    [
        ({}, "think", None),
        ({"reasoning_effort": "high"}, "think", True),
        ({"reasoning_effort": "none"}, "think", False),
        ({"reasoning_effort": "high"}, "effort", "high"),
        ({"chat_template_kwargs": {"reasoning_effort": "low"}}, "effort", "low"),
        ({"chat_template_kwargs": {"reasoning_effort": "none"}}, "think", False),
        (
            {"chat_template_kwargs": {"reasoning_effort": "high"}, "reasoning_effort": "none"},
            "think",
            True,
        ),
        ({"chat_template_kwargs": {"thinking": True}}, "think", True),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "think", False),
        ({"tools": [], "tool_choice": None}, "tools", None),
        ({"tool_choice": "required"}, "tool_choice", "required"),
        ({"tool_choice": _named("f")}, "tool_choice", {"name": "f"}),
        ({"parallel_tool_calls": False}, "parallel_tool_calls", False),
        ({"response_format": {"type": "text"}}, "schema", None),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}}, "schema", {}),
        ({"response_format": {"type": "json_object"}}, "schema", {"type": "object"}),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": WEATHER}}},
            "schema",
            WEATHER,
        ),
        ({"max_tokens": 5, "max_completion_tokens": 7}, "options", {"max_tokens": 7}),
        ({"temperature": 0, "stop": "", "seed": None, "n": 1}, "options", {"temperature": 0}),
        ({"stop": "x", "logprobs": True}, "options", {"stop": ["x"], "logprobs": 0}),
        ({"logit_bias": {"17": -100}}, "options", {"logit_bias": {17: -100}}),
    ],
)
def test_fields_reach_the_request(server, fields, name, expected):
    assert getattr(server.request_for(CHAT, **fields), name) == expected


def test_allowed_tools_narrow_the_offer(server):
    allowed = {"mode": "required", "tools": [_named("b")]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    request = server.request_for(CHAT, tools=[_named("a"), _named("b")], tool_choice=choice)
    tool_config = make_tool_config(request.tools, request.tool_choice)
    assert [
        [tool.name for tool in some] for some in (tool_config.offered, tool_config.allowed)
    ] == [
        ["a", "b"],
        ["b"],
    ]
    assert tool_config.is_required


def test_a_custom_tool_takes_and_gives_plain_text(server):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT .*"}}
    custom = {"type": "custom", "custom": {"name": "sql", "format": grammar}}
    shared = {"model": "any", "tools": [custom, *TOOLS]}
    script = answer(call("sql", input='SELECT "å"'), call("weather"))
    server.service.plan(script, script)
    choice = {"type": "custom", "custom": {"name": "sql"}}
    create = server.openai.chat.completions.create
    turn = create(messages=HI, tool_choice=choice, **shared).choices[0].message
    made, other = turn.tool_calls
    assert (made.custom.name, made.custom.input, other.type) == ("sql", 'SELECT "å"', "function")
    request = server.service.last
    [tool] = make_tool_config(request.tools, request.tool_choice, True).allowed
    assert (tool.name, tool.parameters["required"]) == ("sql", ["input"])
    assert "SELECT .*" in request.tools[0]["description"]

    deltas = [one["choices"][0]["delta"] for one in server.ask(CHAT, stream=True, **shared).events]
    streamed = next(delta["tool_calls"][0] for delta in deltas if "tool_calls" in delta)
    assert (streamed["index"], streamed["custom"]) == (0, made.custom.model_dump())

    create(
        messages=[*HI, turn, {"role": "tool", "tool_call_id": made.id, "content": "1"}], **shared
    )
    function = server.service.last.messages[1]["tool_calls"][0]["function"]
    assert function == {"name": "sql", "arguments": {"input": 'SELECT "å"'}}
