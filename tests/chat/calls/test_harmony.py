"""gpt-oss's messages."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.calls.parser import make_parser
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import INTEGER, SPECIAL_TOKENS, Parsed, encode, parse, record

_TOOLS = (Tool("f", parameters=record(i=INTEGER)),)
TOOL_CONFIG = ToolConfig(_TOOLS, _TOOLS)
ONE = [("f", {"i": 1})]
NEXT = "<|end|><|start|>assistant"


def message(header, body):
    return f"<|channel|>{header}<|message|>{body}"


@pytest.fixture
def read(families):
    tokenizer = families["gpt-oss"]

    def read(*messages, tool_config=TOOL_CONFIG, **options):
        return parse(tokenizer, encode(tokenizer, NEXT.join(messages)), tool_config, **options)

    return read


def test_analysis_is_reasoning_and_the_other_channels_are_text(read):
    parsed = read(
        message("analysis", " a 🦦\n"),
        message("commentary", "Wait."),
        message("analysis", "b"),
        message("final", "  c <|e¦nd|>\n"),
    )
    assert parsed == Parsed("Wait.\n\n  c <|end|>\n", [], "a 🦦\n\nb")


@pytest.mark.parametrize(
    "header",
    [
        "<|channel|>commentary to=functions.f <|constrain|>json",
        "<|channel|>commentary to=functions.f<|constrain|>json",
        "<|channel|>commentary to=functions.f json",
        "<|channel|>analysis to=functions.f code",
        "<|channel|>commentary to=functions.f<|channel|>commentary",
        "<|channel|>commentary to=f",
        " to=functions.f<|channel|>commentary json",
    ],
)
@pytest.mark.parametrize("arguments", ['{"i": 1}', '{"i": "1"', "\n{'i': 1}\n"])
def test_a_message_with_a_recipient_is_a_call(read, header, arguments):
    parsed = read(message("analysis", "Ask."), f"{header}<|message|>{arguments}")
    assert parsed == Parsed("", ONE, "Ask.")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Plain text", Parsed("Plain text")),
        ("<|channel|>final Hi", Parsed("Hi")),
        ("<|channel|>commentary to=assistant" + message("final", "a"), Parsed("a")),
        ("<|channel|>commentary" + message("analysis", "a"), Parsed(reasoning="a")),
        (message("analysis", "a") + message("final", "b"), Parsed("b", [], "a")),
        (message("final", "a<|message|>b<|constrain|><|return|>"), Parsed("ab")),
        (message("analysis to=python code", "print(1)"), Parsed("print(1)")),
        (message("analysis to=browser.open", '{"id": 1}'), Parsed('{"id": 1}')),
        (message("commentary to=functions.f", '{"i": "'), Parsed('{"i": "')),
    ],
)
def test_drift_shows_no_special_token_and_loses_no_text(read, output, expected):
    assert read(output) == expected


def test_a_call_in_the_analysis_counts_only_if_the_answer_ends_there(read):
    ask, draft = message("analysis", "Ask."), message("analysis to=functions.f", '{"i": 2}')
    made = message("commentary to=functions.f", '{"i": 1}')
    assert read(ask, draft + "<|call|>") == Parsed("", [("f", {"i": 2})], "Ask.")
    assert read(ask, draft, made) == Parsed("", ONE, 'Ask.\n\n{"i": 2}')
    declined = read(draft, message("analysis", "I will not."), message("final", "No."))
    assert declined == Parsed("No.", [], '{"i": 2}\n\nI will not.')


def test_a_call_that_is_cut_or_forbidden_is_text(read):
    call = message("commentary to=functions.f", '{"i": 1')
    assert (
        read(call, is_cut=True) == read(call, tool_config=ToolConfig(_TOOLS)) == Parsed('{"i": 1')
    )
    assert read("<|channel|>anal", is_cut=True) == Parsed()


def test_text_comes_at_once_and_a_raw_prompts_is_not_divided(families):
    tokenizer = families["gpt-oss"]
    ids = encode(tokenizer, message("final", "Hi"))
    for prompt, expected in (([], "Hi"), (None, message("final", "Hi"))):
        parser = make_parser(tokenizer, prompt, ToolConfig())
        assert "".join(parser.push(token).answer for token in ids) == expected


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    scraps=st.lists(
        st.sampled_from(
            [*SPECIAL_TOKENS["gpt-oss"], "analysis", "final", " to=f", "{", '"', "é", " "]
        ),
        max_size=16,
    ),
    is_cut=st.booleans(),
)
def test_garbage_shows_no_special_token(families, scraps, is_cut):
    tokenizer = families["gpt-oss"]
    parsed = parse(tokenizer, encode(tokenizer, "".join(scraps)), TOOL_CONFIG, is_cut=is_cut)
    assert not re.search(r"<\|", repr(parsed))
