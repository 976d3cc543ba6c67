import json

import openai
import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from ouzel.chat.conversation.history import ordered_history
from ouzel.errors import ContextError, ReadError
from ouzel.llm.results import Logprob
from tests.server.calling import HI, IMAGE_NOTE, RESPONSES, WEATHER
from tests.server.scripted import Wait, answer, call, text, thought

EVENT = TypeAdapter(ResponseStreamEvent)
FUNCTION = {"type": "function", "name": "weather", "parameters": WEATHER, "strict": False}
CUSTOM = {"type": "custom", "name": "apply_patch", "format": {"definition": "start: patch"}}
NAMESPACE = {"type": "namespace", "name": "mcp__notes", "description": "", "tools": [FUNCTION]}


@pytest.fixture(params=["whole", "streamed"])
def create(request, server):
    def streamed(**fields):
        with server.openai.responses.stream(**fields) as stream:
            *_, last = stream
            return last.response

    ask = streamed if request.param == "streamed" else server.openai.responses.create
    return lambda history=HI, **fields: ask(model="any", input=history, **fields)


def test_an_answer_has_its_text_reasoning_and_usage(server, create):
    server.service.plan(answer(thought("Hm"), "Hel", "lo"))
    response = create("Hi")
    assert (response.status, response.output_text) == ("completed", "Hello")
    assert response.output[0].content[0].text == "Hm"
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (900, 4, 904)
    assert usage.input_tokens_details.cached_tokens == 800
    assert usage.output_tokens_details.reasoning_tokens == 1
    assert server.service.last.messages == HI


def test_a_tool_loop_runs_for_several_turns(server, create):
    server.service.plan(
        answer(thought("Both."), "So:", call("weather", city="Oslo"), call("weather", city="Å")),
        answer(call("weather")),
        answer("Cold."),
    )
    history, seen = list(HI), []
    while (response := create(history, tools=[FUNCTION])).output[-1].type == "function_call":
        history += [item.model_dump() for item in response.output]
        for made in (item for item in response.output if item.type == "function_call"):
            seen.append(json.loads(made.arguments))
            history.append({"type": "function_call_output", "call_id": made.call_id, "output": "2"})

    assert seen == [{"city": "Oslo"}, {"city": "Å"}, {}]
    assert response.output_text == "Cold."
    _, first, *results, second, _ = ordered_history(server.service.last.messages)
    assert (first["content"], first["reasoning_content"]) == ("So:", "Both.")
    assert [made["id"] for made in first["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert second["tool_calls"][0]["function"] == {"name": "weather", "arguments": {}}


def test_a_stream_opens_and_closes_each_item_in_order(server):
    server.service.plan(answer(thought("a"), "b", call("weather"), call("apply_patch", input="p")))
    result = server.ask(RESPONSES, stream=True, tools=[FUNCTION, CUSTOM])

    def item(stem, has_part=False):
        steps = [f"{stem}.delta", f"{stem}.done"]
        steps = ["content_part.added", *steps, "content_part.done"] if has_part else steps
        return ["output_item.added", *steps, "output_item.done"]

    assert result.types == [
        "created",
        "in_progress",
        *item("reasoning_text", has_part=True),
        *item("output_text", has_part=True),
        *item("function_call_arguments"),
        *item("custom_tool_call_input"),
        "completed",
    ]
    events = result.events
    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    assert len({item["id"] for item in output}) == 4
    for number, event in enumerate(events):
        assert EVENT.validate_python(event).sequence_number == number
        if "output_index" in event:
            assert (event.get("item_id") or event["item"]["id"]) == output[event["output_index"]][
                "id"
            ]


@pytest.mark.usefixtures("short_waits")
def test_the_keep_alive_repeats_in_progress_and_leaves_the_answer_clean(server, create):
    script = answer("Hel", Wait(0.07), "lo", after=0.15)
    server.service.plan(script, script)
    assert server.ask(RESPONSES, stream=True).types[:4] == ["created", *["in_progress"] * 3]
    assert [item.content[0].text for item in create().output] == ["Hello"]


def test_a_cut_answer_is_incomplete_and_its_call_may_come_back(server, create):
    server.service.plan(answer(thought("Hm"), '{"ci', reason="length"))
    response = create(max_output_tokens=2)
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert [item.status for item in response.output] == ["completed", "incomplete"]

    create([*HI, {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"ci'}])
    assert server.service.last.messages[1]["tool_calls"][0]["function"]["arguments"] == '{"ci'


def test_logprobs_come_with_the_text(server, create):
    top = (Logprob(token=2, bytes=b"Ho", logprob=-1.0),)
    server.service.plan(
        answer(text("Hi", logprob=Logprob(token=1, bytes=b"Hi", logprob=-2, top=top)))
    )
    response = create(include=["message.output_text.logprobs"], top_logprobs=1)
    (entry,) = response.output[0].content[0].logprobs
    assert (entry.token, entry.logprob, entry.top_logprobs[0].token) == ("Hi", -2, "Ho")
    assert server.service.last.options == {"logprobs": 1}


def test_a_long_prompt_fails_inside_a_stream_and_is_a_400_otherwise(server):
    server.service.plan(*[[ContextError("too long", 9000, 8192)]] * 2)
    result = server.ask(RESPONSES, stream=True)
    assert (result.status, result.types[0], result.types[-1]) == (200, "created", "failed")
    assert result.events[-1]["response"]["error"]["code"] == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as refusal:
        server.openai.responses.create(model="any", input="Hi")
    assert refusal.value.code == "context_length_exceeded"


def test_a_failure_in_mid_answer_is_a_failed_response(server):
    server.service.plan(answer("Hel", ReadError("the disk is gone")))
    *_, last = server.openai.responses.create(model="any", input="Hi", stream=True)
    assert (last.type, last.response.error.message) == ("response.failed", "the disk is gone")


@pytest.mark.parametrize(
    "arguments", [{"input": "*** x"}, {"patch": "*** x"}, {"input": "*** x", "a": 1}]
)
def test_a_custom_tool_is_a_function_of_one_string(server, create, arguments):
    server.service.plan(answer(call("apply_patch", **arguments)))
    (made,) = create(tools=[CUSTOM]).output
    assert (made.type, made.name, made.input) == ("custom_tool_call", "apply_patch", "*** x")
    (offered,) = server.service.last.tools
    assert offered["parameters"]["properties"] == {"input": {"type": "string"}}
    assert "start: patch" in offered["description"]

    output = {"type": "custom_tool_call_output", "call_id": made.call_id, "output": "Done"}
    create([*HI, made.model_dump(), output], tools=[CUSTOM])
    _, turn, result = server.service.last.messages
    assert turn["tool_calls"][0]["function"]["arguments"] == {"input": "*** x"}
    assert result == {"role": "tool", "tool_call_id": made.call_id, "content": "Done"}


def test_a_namespaces_tools_are_offered_and_called_apart_from_their_namesakes(server, create):
    server.service.plan(answer(call("mcp__notes__weather"), call("weather")))
    inner, outer = create(tools=[FUNCTION, NAMESPACE]).output
    assert [tool["name"] for tool in server.service.last.tools] == [
        "weather",
        "mcp__notes__weather",
    ]
    assert (inner.namespace, inner.name, outer.namespace) == ("mcp__notes", "weather", None)

    create([*HI, inner.model_dump()])
    (made,) = server.service.last.messages[1]["tool_calls"]
    assert made["function"]["name"] == "mcp__notes__weather"


def test_codexs_request_is_served(server):
    def message(role, words):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}

    request = server.request_for(
        RESPONSES,
        instructions="One",
        input=[
            {"type": "additional_tools", "role": "developer", "tools": [CUSTOM]},
            message("developer", "Two"),
            message("developer", "Three"),
            message("user", "Look"),
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "x"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
            {"type": "web_search_call", "action": {}, "output": {"a": 1}},
            {"type": "function_call", "call_id": "1", "name": "view", "arguments": ""},
            {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_image"}]},
            message("developer", "Four"),
        ],
        tools=[{"type": "web_search"}, {"type": "novel", "parameters": 3}, FUNCTION],
        store=False,
        include=["reasoning.encrypted_content"],
        prompt_cache_key="abc",
        reasoning=None,
    )
    assert [(message["role"], message["content"]) for message in request.messages] == [
        ("system", "One"),
        ("developer", "Two"),
        ("developer", "Three"),
        ("user", "Look"),
        ("assistant", ""),
        ("system", 'type: web_search_call\n{"a": 1}'),
        ("assistant", ""),
        ("tool", IMAGE_NOTE),
        ("developer", "Four"),
    ]
    assert request.messages[4]["reasoning_content"] == "Hm"
    assert [tool["name"] for tool in request.tools] == ["weather", "apply_patch"]
    assert (request.think, request.options) == (None, {})


@pytest.mark.parametrize(
    ("fields", "name", "expected"),
    [
        ({"reasoning": {"effort": "low"}}, "think", True),
        ({"reasoning": {"effort": "low"}}, "effort", "low"),
        ({"reasoning": {"effort": "none"}}, "think", False),
        ({"reasoning": {"summary": "auto"}}, "think", None),
        ({"tool_choice": {"type": "custom", "name": "f"}}, "tool_choice", {"name": "f"}),
        ({"text": {"format": {"type": "json_schema", "schema": WEATHER}}}, "schema", WEATHER),
        ({"text": {"format": {"type": "json_object"}}}, "schema", {"type": "object"}),
        ({"max_output_tokens": 7, "background": False}, "options", {"max_tokens": 7}),
    ],
)
def test_fields_reach_the_request(server, fields, name, expected):
    assert getattr(server.request_for(RESPONSES, **fields), name) == expected
