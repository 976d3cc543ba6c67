"""The real model behind the real server, through the official SDKs."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from benchmarks import granite
from benchmarks.serving.process import Server

pytestmark = pytest.mark.slow


def record(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def listing(items, fewest, most):
    return {"type": "array", "items": items, "minItems": fewest, "maxItems": most}


TEXT, WHOLE, FLAG = ({"type": kind} for kind in ("string", "integer", "boolean"))
TREE = record(name=TEXT, children=listing({"$ref": "#/$defs/tree"}, 0, 2))
SCHEMAS = {
    "a person": record(name=TEXT, age=WHOLE),
    "a mood": {"enum": ["happy", "sad", "déjà vu"]},
    "three colours": listing(TEXT, 3, 3),
    "a dice roll": {"type": "integer", "minimum": 1, "maximum": 6},
    "a probability": record(p={"type": "number", "exclusiveMinimum": 0, "maximum": 1}),
    "a birthday": record(date={"type": "string", "format": "date"}),
    "a postcode": record(code={"type": "string", "pattern": "^[A-Z]{2}[0-9]{3}$"}),
    "a nickname or none": record(nickname={"type": ["string", "null"], "maxLength": 10}),
    "an id": record(id={"anyOf": [WHOLE, {"type": "string", "minLength": 4, "maxLength": 6}]}),
    "a short address": record(city=TEXT, place=record(street=TEXT, number=WHOLE)),
    "two tasks": listing(record(task=TEXT, done=FLAG), 1, 2),
    "a tiny family tree": {"$defs": {"tree": TREE}, "$ref": "#/$defs/tree"},
    "a point": {"type": "array", "prefixItems": [WHOLE, WHOLE], "items": False, "minItems": 2},
    "two scores by name": {"type": "object", "additionalProperties": WHOLE, "maxProperties": 2},
    "a version": record(kind={"const": "release"}, number={"type": "integer", "multipleOf": 5}),
    "a shape": {"oneOf": [record(kind={"const": k}, size=WHOLE) for k in ("circle", "square")]},
    "a bird": {**record(name=TEXT, flies=FLAG, note=TEXT), "required": ["name"]},
    "a small grid": listing(listing({"enum": [0, 1]}, 2, 2), 2, 2),
    "an age": {"allOf": [record(age=WHOLE), {"properties": {"age": {"minimum": 18}}}]},
    "a quoted greeting in Japanese": record(**{'挨拶 "x"': {"type": "string", "maxLength": 30}}),
}
WEATHER = {"name": "get_weather", "description": "Get the current weather in a city"}
CITY = record(city=TEXT)


@pytest.fixture(scope="module")
def server(peer):
    with Server(granite.gguf_path(peer, "Q4_K_M"), "--memory=2GiB") as server:
        yield server


def test_two_hundred_answers_follow_twenty_schemas(server):
    def answer(subject, seed, max_tokens=2000):
        form = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMAS[subject]}}
        messages = [
            {"role": "system", "content": "You are a helpful assistant."},  # its own has the date
            {"role": "user", "content": f"Give {subject}, as brief JSON."},
        ]
        options = {"temperature": 1, "seed": seed, "max_tokens": max_tokens}
        return server.openai.chat.completions.create(
            model="any", messages=messages, response_format=form, **options
        ).choices[0]

    cases = [(subject, seed) for subject in SCHEMAS for seed in range(10)]
    with ThreadPoolExecutor(16) as pool:
        choices = list(pool.map(lambda case: answer(*case), cases))
    for (subject, seed), choice in zip(cases, choices, strict=True):
        assert choice.finish_reason == "stop", (subject, seed, choice.message.content)
        value = json.loads(choice.message.content)
        jsonschema.validate(value, SCHEMAS[subject], format_checker=jsonschema.FormatChecker())
    assert answer("a person", 0, max_tokens=3).finish_reason == "length"


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_tool_loop_of_two_questions_with_openais_sdk(server, choice):
    tools = [{"type": "function", "function": {**WEATHER, "parameters": CITY, "strict": True}}]
    shared = {"model": "any", "tools": tools, "temperature": 0, "max_tokens": 100}
    messages = [{"role": "system", "content": "You are a helpful assistant."}]
    for city, degrees in (("Oslo", "17"), ("Lima", "23")):
        messages.append({"role": "user", "content": f"What is the weather in {city}?"})
        with server.openai.chat.completions.stream(
            messages=messages, tool_choice=choice, **shared
        ) as stream:
            turn = stream.get_final_completion().choices[0].message
        [call] = turn.tool_calls
        assert call.function.parsed_arguments == {"city": city}
        result = json.dumps({"celsius": degrees})
        messages += [turn, {"role": "tool", "tool_call_id": call.id, "content": result}]
        messages.append(
            server.openai.chat.completions.create(messages=messages, **shared).choices[0].message
        )
        assert degrees in messages[-1].content


def test_a_tool_loop_with_anthropics_sdk(server):
    tools = [{**WEATHER, "input_schema": CITY}]
    shared = {"model": "any", "tools": tools, "max_tokens": 100, "extra_body": {"temperature": 0}}
    messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
    [use] = server.anthropic.messages.create(messages=messages, **shared).content
    assert use.input == {"city": "Oslo"}
    result = {"type": "tool_result", "tool_use_id": use.id, "content": '{"celsius": 17}'}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    with server.anthropic.messages.stream(messages=messages, **shared) as stream:
        assert "17" in stream.get_final_text()


def test_turn_two_of_four_thousand_tokens_after_a_side_request_and_after_a_restart(peer, tmp_path):
    arguments = [granite.gguf_path(peer, "Q4_K_M"), "--memory=1GiB"]
    first = [{"role": "user", "content": granite.SAMPLE * 8 + "\nWhat is this about?"}]

    def ask(server, messages):
        options = {"max_tokens": 12, "seed": 1, "logprobs": True, "top_logprobs": 20}
        return server.openai.chat.completions.create(model="any", messages=messages, **options)

    with Server(*arguments, "--prompt-cache", tmp_path) as server:
        turn = ask(server, first)
    second = [*first, turn.choices[0].message, {"role": "user", "content": "Say more."}]
    with Server(*arguments, "--prompt-cache", tmp_path) as server:
        restarted = ask(server, second)
    with Server(*arguments) as server:
        ask(server, first)
        ask(server, [{"role": "user", "content": "Write a title."}])
        interrupted = ask(server, second)
    with Server(*arguments) as server:
        cold = ask(server, second)
    assert cold.usage.prompt_tokens_details.cached_tokens == 0
    for warm in (restarted, interrupted):
        assert warm.usage.prompt_tokens_details.cached_tokens >= turn.usage.prompt_tokens > 4000
        assert warm.choices == cold.choices
