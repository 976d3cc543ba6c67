"""The generating options of `ouzel serve`."""

import pytest

from tests.server.calling import CHAT, COMPLETIONS, COUNT, GENERATING, HI, MESSAGES, RESPONSES
from tests.server.scripted import ScriptedService

CHATTING = [CHAT, MESSAGES, RESPONSES, COUNT, "/page/chat"]
ASKING_TO_THINK = [
    {},
    {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}},
    {"reasoning_effort": "high"},
    {"reasoning": {"effort": "high"}},
    {"chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": "high"}},
]


@pytest.mark.parametrize("route", GENERATING)
def test_a_default_holds_unless_the_request_sets_its_own(server, route):
    defaults = {"temperature": 0.5, "max_tokens": 99, "stop": ["x"], "repetition_penalty": 1.5}
    server.reset(ScriptedService(options=defaults))
    assert server.request_for(route, temperature=None, stop=[]).options == defaults
    own = {"temperature": 0, "max_output_tokens": -1, "stop_sequences": "y", "repeat_penalty": 1}
    expected = {"temperature": 0, "max_tokens": -1, "stop": ["y"], "repetition_penalty": 1}
    assert server.request_for(route, **own).options == expected


@pytest.mark.parametrize(
    ("route", "own"),
    [
        (CHAT, {"messages": [{"role": "developer", "content": "Own."}, *HI]}),
        (MESSAGES, {"system": "Own."}),
        (RESPONSES, {"instructions": "Own."}),
    ],
)
def test_the_system_message_goes_to_chats_that_have_none(server, route, own):
    server.reset(ScriptedService(system="Default."))
    assert [one["content"] for one in server.request_for(route).messages] == ["Default.", "Hi"]
    assert [one["content"] for one in server.request_for(route, **own).messages] == ["Own.", "Hi"]


@pytest.mark.parametrize("route", CHATTING)
def test_never_think_overrules_every_way_to_ask(server, route):
    server.reset(ScriptedService(never_thinks=True))
    for fields in ASKING_TO_THINK:
        request = server.request_for(route, **fields)
        assert (request.think, request.effort, request.template_variables) == (False, None, {})


@pytest.mark.parametrize(
    ("defaults", "fields", "expected"),
    [
        ({"think": False}, {}, (False, None)),
        ({"think": False}, {"reasoning_effort": "high"}, (True, "high")),
        ({"think": False, "effort": "none"}, {"enable_thinking": True}, (True, None)),
        ({"think": True, "effort": "low"}, {"enable_thinking": True}, (True, "low")),
        ({"think": True, "effort": "low"}, {"enable_thinking": False}, (False, None)),
    ],
)
def test_a_request_overrides_the_default_for_thinking(server, defaults, fields, expected):
    server.reset(ScriptedService(**defaults))
    request = server.request_for(CHAT, **fields)
    assert (request.think, request.effort) == expected


def test_a_raw_prompt_gets_no_system_message_and_no_switch(server):
    server.reset(ScriptedService(system="Default.", never_thinks=True))
    request = server.request_for(COMPLETIONS)
    assert (request.prompt, request.messages, request.think) == ("Hi", None, None)
