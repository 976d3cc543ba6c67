"""Our templates for Gemma 4 and gpt-oss, against those that their publishers give."""

import time
from functools import cache
from importlib import resources

import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import make_tool_config
from ouzel.errors import RequestError
from tests.chat.agents import (
    AWKWARD_TOOLS,
    NO_TOOLS,
    TOOLS,
    call,
    calling,
    long_session,
    result,
    turn,
)
from tests.chat.calling import write_vocabulary
from tests.chat.claims import ANSWER, ASK, FIRST, SECOND, SYSTEM, AnyTemplate, Chat
from tests.tokenizer import vocabularies

pytestmark = pytest.mark.slow

PUBLISHED = {"gemma4": "google-gemma-4-31B-it", "gpt_oss": "openai-gpt-oss-120b"}
SWITCHES = [
    {},
    {"enable_thinking": True, "reasoning_effort": "high"},
    {"enable_thinking": False, "model_identity": "You are a dipper."},
    {"add_generation_prompt": False},
]
FLAT = {
    "unit": {"type": "string", "enum": ["C", "F"], "default": "C", "description": "Which scale"},
    "Days": {"type": "integer", "default": 3},
    "exact": {"type": "boolean"},
    "note": {"type": ["string", "null"]},
    "hours": {"type": "array", "items": {"type": "number", "minimum": 0}},
    "grid": {"type": "array", "items": {"type": "array", "items": {"type": "string"}}},
    "bare": {"type": "array"},
    "type": {"type": "object"},
}
PLACE = {
    "type": "object",
    "properties": {"name": {"type": "string", "description": "In full"}, "x": {"type": "number"}},
    "required": ["name"],
}
NESTED = {"home": PLACE, "stops": {"type": "array", "items": PLACE}}
ARGUMENTS = {"city": 'Tromsø "<north>"\n', "days": [1, {"exact": True}], "Hours": 2.5}
CONVERSATIONS = [
    [ASK],
    [SYSTEM, turn("user", " Well?\n")],
    [SYSTEM, ASK, ANSWER],
    [ASK, ANSWER, ASK, ASK],
    [ASK, turn("assistant", "<|channel>thought\nHm.\n<channel|> Yes. "), ASK],
    [ASK, ANSWER, SYSTEM, ASK],
    [ASK, calling(call("a", ARGUMENTS), call("b", {})), result("a", 'a "b"\n'), result("b", "")],
    [SYSTEM, ASK, *FIRST, *SECOND, *FIRST],
    [ASK, *FIRST, ASK],
    [ASK, *FIRST, SYSTEM],
    [ASK, *FIRST, ANSWER, ASK, *FIRST],
    [ASK, result("x", "stray")],
]


def offer(properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties][:2]}
    tools = [{"name": "plan", "parameters": parameters}, {"name": "rest"}]
    return make_tool_config([tool | {"description": "Its use"} for tool in tools])


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    def load(name):
        folder = tmp_path_factory.mktemp("v")
        if name == "gemma4":
            calls = ["<|tool>", "<tool|>", "<|tool_call>", "<tool_call|>", "<tool_response|>"]
            theirs = vocabularies.gemma(specials=[*vocabularies.GEMMA_SPECIAL_TOKENS, *calls])
            checkpoint = vocabularies.as_folder(theirs, folder)
        else:
            checkpoint = write_vocabulary("gpt-oss", folder)
        source = (resources.files("ouzel.chat.formats") / f"{name}.jinja").read_text()
        return Chat(source, load_tokenizer(checkpoint))

    return cache(load)


@pytest.fixture(scope="module")
def published(ours, peer):
    def load(name):
        source = (peer / f"llama.cpp/models/templates/{PUBLISHED[name]}.jinja").read_text()
        return Chat(source, ours(name).tokenizer)

    return cache(load)


class TestOurs(AnyTemplate):
    @pytest.fixture(params=PUBLISHED)
    def chat(self, request, ours):
        return ours(request.param)

    def test_a_long_session_is_quick(self, chat):
        start = time.thread_time()
        assert chat.text(*long_session()).count("total_99 +=") == 60
        assert time.thread_time() - start < 3


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_conversation_is_written_as_the_publisher_writes_it(ours, published, name, switch):
    for messages in CONVERSATIONS:
        for tools in (NO_TOOLS, TOOLS):
            expected = published(name).text(messages, tools, **switch)
            assert ours(name).text(messages, tools, **switch) == expected


@pytest.mark.parametrize(
    ("name", "tools"),
    [("gpt_oss", offer(FLAT)), ("gemma4", offer(FLAT | NESTED)), ("gemma4", AWKWARD_TOOLS)],
)
def test_tools_are_declared_as_the_publisher_declares_them(ours, published, name, tools):
    assert ours(name).text([ASK], tools) == published(name).text([ASK], tools)


def test_gpt_oss_is_shown_nested_objects_whole(ours):
    """The published template drops their descriptions, and calls a list of them `any[]`."""
    place = "{\n// In full\nname: string,\nx?: number,\n}"
    expected = f"type plan = (_: {{\nhome: {place},\nstops: {place}[],\n}}) => any;"
    assert expected in ours("gpt_oss").text([ASK], offer(NESTED))


def test_gpt_osss_own_tools_are_refused(ours):
    with pytest.raises(RequestError, match="builtin_tools"):
        ours("gpt_oss").text([ASK], builtin_tools=["python"])
