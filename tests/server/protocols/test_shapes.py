import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.server.calling import (
    CHAT,
    COMPLETIONS,
    COUNT,
    GENERATING,
    MESSAGES,
    RESPONSES,
    ROUTES,
    WEATHER,
)

EXTENSIONS = {"top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "seed": 0, "ignore_eos": True}


@pytest.mark.parametrize("route", GENERATING)
def test_every_protocol_takes_the_extensions_and_ignores_the_unknown(server, route):
    options = server.request_for(route, **EXTENSIONS, novel={"a": [1]}, progress=1).options
    assert {name: options[name] for name in options if name != "max_tokens"} == EXTENSIONS


@pytest.mark.parametrize(
    ("route", "fields", "named"),
    [
        (CHAT, {"n": 0}, "n must be greater than or equal to 1, not 0"),
        (CHAT, {"n": 257}, "n must be less than or equal to 256"),
        (CHAT, {"functions": [{"name": "f"}]}, "functions is not supported; use tools"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities[1]"),
        (CHAT, {"messages": []}, "messages is missing or empty"),
        (CHAT, {"messages": [3]}, "messages[0] must be an object, not 3"),
        (CHAT, {"messages": [{"role": 1}]}, "messages[0] must be a mapping with a role"),
        (MESSAGES, {"messages": [{"role": "bot"}]}, "messages[0].role"),
        (CHAT, {"prompt": [{"type": "text", "text": 1}]}, "messages[0].content[0].text must be"),
        (CHAT, {"temperature": "hot"}, "temperature must be a valid number, not 'hot'"),
        (CHAT, {"temperature": -1}, "temperature must be a number from 0"),
        (CHAT, {"max_tokens": 10**30}, "max_tokens"),
        (CHAT, {"top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"logit_bias": {"word": 1}}, "logit_bias"),
        (CHAT, {"tool_choice": "always"}, "tool_choice"),
        (CHAT, {"response_format": {"type": "grammar"}}, "response_format.type"),
        (
            CHAT,
            {"response_format": {"type": "json_schema", "json_schema": WEATHER}},
            "response_format.schema",
        ),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        (MESSAGES, {"output_config": {"format": {"schema": WEATHER}}}, "output_config.format.type"),
        (MESSAGES, {"tools": [{"type": "function", "function": {"name": "a"}}]}, "tools[0]"),
        (COMPLETIONS, {"prompt": ["a", 1]}, "prompt must be a string or"),
        (COMPLETIONS, {"prompt": [[1], "a"]}, "prompt must be a string or"),
        (COMPLETIONS, {"prompt": [True]}, "prompt must be a string or"),
        (COMPLETIONS, {"prompt": ["a"] * 129, "n": 2}, "258 answers, and the most is 256"),
        (COMPLETIONS, {"echo": True, "suffix": "x"}, "echo cannot be combined with suffix"),
        (COMPLETIONS, {"best_of": 3}, "best_of"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id is not supported"),
        (RESPONSES, {"background": True}, "background is not supported"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "1"}]}, "item_reference"),
        (RESPONSES, {"tools": [{"type": "namespace", "name": "n" * 129}]}, "tools[0].name"),
        (RESPONSES, {"input": []}, "input has no message"),
        (RESPONSES, {"max_output_tokens": 0}, "max_output_tokens"),
        (MESSAGES, {"mcp_servers": [{"name": "a"}]}, "mcp_servers is not supported"),
        (MESSAGES, {"tools": {"a": 1}}, "tools must be a valid list, not an object"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(server, route, fields, named):
    result = server.ask(route, stream=True, **fields)
    assert result.status == 400
    assert named in result.error
    assert not server.service.requests


_PARTS = [{"type": "text", "text": "a"}]
_FUNCTION = {"name": "f", "description": "d", "parameters": WEATHER, "strict": True}
_FORMAT = {"type": "json_schema", "schema": WEATHER}
_SHARED = {"model": "m", "stream": True, "stop": ["x"], "logit_bias": {"1": 1}, **EXTENSIONS}
_MESSAGES = {
    "system": _PARTS,
    "messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "input": {"a": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": _PARTS}]},
    ],
    "tools": [{"type": "custom", "name": "f", "input_schema": WEATHER}],
    "tool_choice": {"type": "tool", "name": "f"},
    "thinking": {"type": "enabled"},
    "output_config": {"format": _FORMAT},
}
FULL_BODIES = {
    CHAT: {
        "messages": [
            {"role": "user", "content": _PARTS},
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
        ],
        "tools": [{"type": "function", "function": _FUNCTION}],
        "tool_choice": {"type": "allowed_tools", "allowed_tools": {"tools": [{"name": "f"}]}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": WEATHER}},
        "stream_options": {"include_usage": True},
        "top_logprobs": 2,
    },
    COMPLETIONS: {"prompt": [[1, 2]], "logprobs": 1, "n": 2, "max_tokens": 3, "echo": True},
    RESPONSES: {
        "input": [
            {"type": "message", "role": "user", "content": _PARTS},
            {"type": "function_call", "namespace": "n", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": _PARTS},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", **_FUNCTION}]}],
        "tool_choice": {"type": "function", "name": "f"},
        "text": {"format": _FORMAT},
        "include": ["x"],
    },
    MESSAGES: _MESSAGES,
    COUNT: _MESSAGES,
}

_WORDS = st.sampled_from(["type", "function", "custom", "text", "name", "\ud83e", "²", ""])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just(10**400) | _WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_WORDS, inner, max_size=2),
    max_leaves=4,
)


def _places(value):
    """Every container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@pytest.mark.parametrize("route", ROUTES)
@settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data(), value=_VALUES)
def test_no_value_in_any_field_gives_a_5xx(server, route, data, value):
    body = json.loads(json.dumps(_SHARED | FULL_BODIES[route]))
    places = list(_places(body))
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = value
    result = server.post(route, body)
    assert result.status == 200 or (result.status == 400 and result.error)
    assert "unexpected" not in result.text


@pytest.mark.parametrize("route", ROUTES)
def test_the_bodies_that_are_fuzzed_start_out_valid(server, route):
    assert server.post(route, _SHARED | FULL_BODIES[route]).status == 200
