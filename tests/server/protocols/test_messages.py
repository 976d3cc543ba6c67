import json
from functools import partial

import anthropic
import pytest
from anthropic.types import RawMessageStreamEvent
from pydantic import TypeAdapter

from ouzel.chat.tools import make_tool_config
from ouzel.errors import ContextError, ReadError
from ouzel.server.streams import Accepted
from tests import chats
from tests.server.calling import COUNT, HI, IMAGE_NOTE, MESSAGES, WEATHER
from tests.server.scripted import Wait, answer, call, thought

TOOLS = [{"name": "weather", "description": "Now.", "input_schema": WEATHER}]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.fixture(params=["whole", "streamed"])
def create(request, server):
    def streamed(**fields):
        with server.anthropic.messages.stream(**fields) as stream:
            return stream.get_final_message()

    ask = streamed if request.param == "streamed" else server.anthropic.messages.create
    return lambda messages=HI, **fields: ask(
        model="any", max_tokens=99, messages=messages, **fields
    )


def test_an_answer_has_its_text_and_usage_that_adds_up(server, create):
    server.service.plan(answer("Hel", "lo"))
    message = create()
    assert [block.text for block in message.content] == ["Hello"]
    assert (message.stop_reason, message.stop_sequence) == ("end_turn", None)
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (100, 800, 3)


def test_an_empty_answer_still_has_a_block(server, create):
    server.service.plan(answer())
    assert [block.text for block in create().content] == [""]


def test_a_tool_loop_runs_for_several_turns(server, create):
    server.service.plan(
        answer(thought("Both."), "So:", call("weather", city="Oslo"), call("weather", city="Å")),
        answer(call("weather")),
        answer("Cold."),
    )
    history, seen = list(HI), []
    while (message := create(history, tools=TOOLS)).stop_reason == "tool_use":
        assert all(block.signature for block in message.content if block.type == "thinking")
        uses = [block for block in message.content if block.type == "tool_use"]
        seen += [use.input for use in uses]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": "2"} for use in uses]
        history.append({"role": "assistant", "content": message.content})
        history.append({"role": "user", "content": results})

    assert seen == [{"city": "Oslo"}, {"city": "Å"}, {}]
    assert message.content[0].text == "Cold."
    _, first, *results, second, _ = server.service.last.messages
    assert (first["content"], first["reasoning_content"]) == ("So:", "Both.")
    assert [made["id"] for made in first["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert second["tool_calls"][0]["function"] == {"name": "weather", "arguments": {}}


def test_a_stream_opens_and_closes_each_block_in_order(server):
    server.service.plan(answer(thought("a"), "b", call("f"), thought("c")))
    result = server.ask(MESSAGES, stream=True)
    for event in result.events:
        TypeAdapter(RawMessageStreamEvent).validate_python(event)
    steps = [(e["type"].removeprefix("content_block_"), e.get("index")) for e in result.events]
    blocks = [
        (step, index)
        for index, deltas in enumerate([2, 1, 1, 2])  # the signature is a delta too
        for step in ["start", *["delta"] * deltas, "stop"]
    ]
    assert steps == [
        ("message_start", None),
        *blocks,
        ("message_delta", None),
        ("message_stop", None),
    ]


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize(
    ("thinking", "steps", "kinds"),
    [
        ("disabled", ["Hi"], ["text"]),
        ("adaptive", [thought("Hm"), Wait(0.07), "Hi"], ["thinking", "text"]),
        (
            "disabled",
            ["Hi", call("f", a=1), Wait(0.07), call("f")],
            ["text", "tool_use", "tool_use"],
        ),
    ],
)
def test_waiting_adds_no_block(server, create, thinking, steps, kinds):
    server.service.plan(answer(Wait(0.07), *steps, after=0.05))
    message = create(thinking={"type": thinking})
    assert [block.type for block in message.content] == kinds
    assert (message.usage.input_tokens, message.usage.cache_read_input_tokens) == (100, 800)


@pytest.mark.usefixtures("short_waits")
def test_the_keep_alive_is_an_empty_delta_in_an_open_block(server):
    server.service.plan(answer("Hi", after=0.2))
    _, start, *deltas = server.ask(MESSAGES, stream=True).events[:4]
    assert start["type"] == "content_block_start"
    assert [event["delta"] for event in deltas] == [{"type": "text_delta", "text": ""}] * 2


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (answer("a", reason="stop", stop="END"), ("stop_sequence", "END")),
        (answer(call("f"), "", reason="length"), ("max_tokens", None)),
    ],
)
def test_the_stop_reason_says_what_ended_the_answer(server, create, script, expected):
    server.service.plan(script)
    message = create(stop_sequences=["END"])
    assert (message.stop_reason, message.stop_sequence) == expected
    assert server.service.last.options == {"max_tokens": 99, "stop": ["END"]}


def test_a_long_prompt_gets_the_words_that_claude_code_compacts_on(server, create):
    server.service.plan([ContextError("too long", 9000, 8192)])
    with pytest.raises(anthropic.BadRequestError) as refusal:
        create()
    assert refusal.value.body["error"] == {
        "type": "invalid_request_error",
        "message": "prompt is too long: 9000 tokens > 8192 maximum",
    }


def test_a_failure_in_mid_answer_raises_in_the_sdk(server, create):
    server.service.plan(answer("Hel", ReadError("the disk is gone")))
    with pytest.raises(anthropic.APIStatusError, match="the disk is gone"):
        create()


def test_tokens_are_counted(server):
    server.service.plan([Accepted(12345)])
    assert server.anthropic.messages.count_tokens(model="any", messages=HI).input_tokens == 12345


def test_claude_codes_request_is_served(server):
    cached = {"cache_control": {"type": "ephemeral"}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Look", **cached}]},
        {"role": "system", "content": "Reminder"},
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": ""},
                {"type": "thinking", "thinking": "", "signature": ""},
                {"type": "redacted_thinking", "data": "x"},
                {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": None}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "1", "content": [IMAGE], "is_error": True},
                {"type": "text", "text": "Go on"},
            ],
        },
    ]
    body = {
        "model": "claude-haiku-4-5",
        "max_tokens": 32000,
        "messages": history,
        "tools": [TOOLS[0] | cached | {"defer_loading": True}, {"type": "web_search_20250305"}],
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
        "output_config": {"effort": "high"},
    }
    assert server.post(f"{MESSAGES}?beta=true", body, {"anthropic-beta": "a,b"}).status == 200
    request = server.service.last
    assert [(message["role"], message["content"]) for message in request.messages] == [
        ("user", "Look"),
        ("system", "Reminder"),
        ("assistant", ""),
        ("tool", f"Error: {IMAGE_NOTE}"),
        ("user", "Go on"),
    ]
    assert request.messages[2]["tool_calls"][0]["function"]["arguments"] == {"city": None}
    assert [tool["name"] for tool in request.tools] == ["weather"]
    assert (request.think, request.schema, request.options) == (True, None, {"max_tokens": 32000})
    assert server.send("HEAD", "/api/hello").status == 404


BILLING = "x-anthropic-billing-header: cc_version=9.0.1; cch=0b0b0;"


@pytest.mark.parametrize("route", [MESSAGES, COUNT])
@pytest.mark.parametrize(
    "system",
    [[{"type": "text", "text": BILLING}, {"type": "text", "text": "Be"}], f"{BILLING}\n\nBe"],
)
def test_the_billing_line_is_dropped(server, route, system):
    messages = server.request_for(route, system=system).messages
    assert messages == [{"role": "system", "content": "Be"}, *HI]


@pytest.mark.parametrize(
    ("fields", "name", "expected"),
    [
        ({}, "think", None),
        ({"output_config": {"effort": "max"}}, "effort", "max"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "think", True),
        ({"thinking": {"type": "disabled"}}, "think", False),
        ({"tool_choice": {"type": "any"}}, "tool_choice", "required"),
        ({"tool_choice": {"type": "none"}}, "tool_choice", "none"),
        ({"tool_choice": {"type": "tool", "name": "f"}}, "tool_choice", {"name": "f"}),
        ({"tool_choice": {"disable_parallel_tool_use": True}}, "parallel_tool_calls", False),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": WEATHER}}},
            "schema",
            WEATHER,
        ),
        ({"system": None, "tools": [], "stop_sequences": []}, "messages", HI),
    ],
)
def test_fields_reach_the_request(server, fields, name, expected):
    assert getattr(server.request_for(MESSAGES, **fields), name) == expected


SEARCH = {"name": "search", "description": "Finds tools.", "input_schema": {"type": "object"}}
DEFERRED = TOOLS[0] | {"defer_loading": True}


def found(name):
    use = {"type": "tool_use", "id": "1", "name": "search", "input": {}}
    reference = {"type": "tool_reference", "tool_name": name}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [reference]}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]


def test_a_deferred_tool_is_shown_at_its_first_reference_and_can_be_called(server):
    messages = [*HI, *found("weather"), *found("weather"), *found("search")]
    request = server.request_for(MESSAGES, messages=messages, tools=[DEFERRED, SEARCH])
    first, again, listed = (m["content"] for m in request.messages if m["role"] == "tool")
    shown = json.loads(first[first.index("{") :])
    assert shown == {"name": "weather", "description": "Now.", "parameters": WEATHER}
    assert again.endswith("tool_name: weather")
    assert listed.endswith("tool_name: search")
    config = make_tool_config(request.tools)
    assert [tool.name for tool in config.listed] == ["search"]
    assert config.allows("weather")


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [DEFERRED]},
        {"tools": [DEFERRED, SEARCH, {"type": "tool_search_tool_regex_20251119"}]},
        {"tools": [DEFERRED, SEARCH], "tool_choice": {"type": "tool", "name": "weather"}},
    ],
    ids=["nothing to search with", "a search that the server would run", "a required call"],
)
def test_a_deferred_tool_is_listed_if_the_model_could_not_find_it(server, fields):
    request = server.request_for(MESSAGES, **fields)
    assert make_tool_config(request.tools).listed[0].name == "weather"


def test_loading_a_deferred_tool_keeps_the_whole_conversation_cached(serve, mixed_gguf):
    create = partial(serve(mixed_gguf).anthropic.messages.create, model="any", max_tokens=1)
    other = SEARCH | {"name": "other"}
    first = create(messages=HI, tools=[SEARCH, other]).usage
    second = create(messages=[*HI, *found("weather")], tools=[SEARCH, DEFERRED, other]).usage
    assert second.cache_read_input_tokens >= first.input_tokens - chats.OPENING_TOKENS


def test_max_tokens_of_0_warms_the_cache(serve, mixed_gguf):
    client, asked = serve(mixed_gguf).anthropic, {"model": "any", "system": chats.prose(300)}
    whole = client.messages.create(**asked, messages=HI, max_tokens=0)
    assert (whole.content, whole.stop_reason, whole.usage.output_tokens) == ([], "max_tokens", 0)
    with client.messages.stream(**asked, messages=[chats.turn("user", 9)], max_tokens=0) as stream:
        streamed = stream.get_final_message()
    assert (streamed.stop_reason, streamed.usage.output_tokens) == ("max_tokens", 0)
    assert whole.usage.cache_read_input_tokens == 0
    assert streamed.usage.cache_read_input_tokens > 300
