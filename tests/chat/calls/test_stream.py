"""The parser on text that comes in pieces, on any arguments, and on garbage."""

import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.calls.cursor import Cursor
from ouzel.chat.calls.parser import Scanner, make_parser
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import (
    IN_MESSAGES,
    SPECIAL_TOKENS,
    SYNTAXES,
    WORDS,
    Parsed,
    encode,
    parse,
    record,
    slow_but,
    style_of,
)
from tests.chat.outputs import write_calls

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

QUICK = ("gemma", "qwen", "qwen-spelled", "granite", "other")
FAMILIES = slow_but(
    *QUICK, among=[family for family in SPECIAL_TOKENS if family not in IN_MESSAGES]
)
INLINE = [style for style in SYNTAXES if style not in ("harmony", *IN_MESSAGES)]

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
TEXTS = st.text(st.sampled_from("a7 \n\t\\\"',:{}[]<>é🦦\0"), max_size=12)
KEYS = st.text("ab_", min_size=1, max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SCRAPS = [*WORDS, *"{}[]\"',:=\\ \n1>", "<tool_call>", "<|tool_call>", '"name"', "call:f{", "f>"]


def tool_config_for(arguments):
    types = {key: {"type": _TYPES.get(type(value))} for key, value in arguments.items()}
    tools = (Tool("f", parameters=record(**types)),)
    return ToolConfig(tools, tools)


def write_call(style, arguments):
    return write_calls(style, "f", [arguments])


def with_marks(style, text):
    """As the scanner gets the special tokens that no model spells out."""
    for mark, special in SYNTAXES[style].special_tokens.items():
        if special not in ("", *SYNTAXES[style].openers) and style not in ("gemma", "qwen", "json"):
            text = text.replace(special, mark)
    return text


def scan(style, pieces, tool_config):
    scanner = Scanner(SYNTAXES[style], tool_config)
    found = [*map(scanner.push, pieces), scanner.flush(is_cut=False)]
    return "".join(text for text, _ in found), [call for _, calls in found for call in calls]


@pytest.mark.parametrize("family", FAMILIES)
@quick
@given(arguments=st.dictionaries(KEYS, VALUES, max_size=3))
def test_arguments_come_back_as_they_were_written(families, family, arguments):
    tokenizer = families[family]
    ids = encode(tokenizer, write_call(style_of(tokenizer), arguments))
    parsed = parse(tokenizer, ids, tool_config_for(arguments))
    assert repr(parsed) == repr(Parsed("", [("f", arguments)]))


@pytest.mark.parametrize("style", slow_but("gemma", "qwen", "json", "kimi", among=INLINE))
@quick
@given(noise=st.lists(st.tuples(st.integers(0, 200), st.sampled_from(SCRAPS)), max_size=3))
def test_a_split_changes_nothing_even_in_a_damaged_call(style, noise):
    arguments = {"a": "x, y", "b": [1, None]}
    text = with_marks(style, f"So\n\n{write_call(style, arguments)}\nthen")
    tool_config = tool_config_for(arguments)
    for at, scrap in noise:
        text = text[: at % len(text)] + scrap + text[at % len(text) + 1 :]
    whole = scan(style, [text], tool_config)
    assert noise or len(whole[1]) == 1
    assert scan(style, text, tool_config) == whole
    for at in range(0, len(text), 7 if noise else 1):
        assert scan(style, [text[:at], text[at:]], tool_config) == whole


@pytest.mark.parametrize("family", FAMILIES)
@quick
@given(data=st.data(), is_cut=st.booleans())
def test_garbage_that_holds_no_call_is_text(families, family, data, is_cut):
    tokenizer = families[family]
    specials = [
        special for special in SPECIAL_TOKENS[family] if re.search('call|"|arg|DSML', special)
    ]
    text = "".join(data.draw(st.lists(st.sampled_from(SCRAPS + specials * 4), max_size=20)))
    parsed = parse(tokenizer, encode(tokenizer, text), tool_config_for({}), is_cut=is_cut)
    assert parsed.calls or parsed.answer == text


@pytest.mark.parametrize("family", FAMILIES)
def test_text_and_each_call_come_as_soon_as_they_are_whole(families, family):
    tokenizer = families[family]
    parser = make_parser(tokenizer, [], tool_config_for({}))
    assert [parser.push(token).answer for token in encode(tokenizer, "Hi\n\n")] == [*"Hi", "", ""]
    for _ in range(2):
        ids = encode(tokenizer, write_call(style_of(tokenizer), {}))
        assert sum(len(parser.push(token).calls) for token in ids) == 1


@pytest.mark.parametrize("style", slow_but("gemma", "qwen", "json", among=INLINE))
@pytest.mark.parametrize(
    "write",
    [
        lambda style, count: write_call(style, {"a": 'if a < "b":\n' * count}),
        lambda style, count: write_call(style, {"a": [[123456]] * count}),
        lambda style, count: write_call(style, {"a": "b"})[:-25] * (count // 4),
        lambda style, count: "\n" * 12 * count,
    ],
    ids=["text", "list", "unfinished", "space"],
)
def test_work_grows_linearly(style, write):
    def work(count):
        """Calls, and the characters that each feeding copies."""
        text, total = with_marks(style, write(style, count)), 0

        def note(frame, event, _):
            nonlocal total
            has_fed = event == "return" and frame.f_code is Cursor.feed.__code__
            total += len(frame.f_locals["self"]._text) if has_fed else 1

        sys.setprofile(note)
        try:
            scan(style, (text[at : at + 4] for at in range(0, len(text), 4)), tool_config_for({}))
        finally:
            sys.setprofile(None)
        return total

    assert work(400) < 5 * work(100)  # 4 if linear, 16 if quadratic


@pytest.mark.parametrize("style", ["qwen", "json"])
@quick
@given(scraps=st.lists(st.sampled_from(["`", "``", "```", "~~~", "\n", "a ", None]), max_size=10))
def test_a_split_changes_nothing_in_what_is_code(style, scraps):
    text = "".join(scrap or write_call(style, {}) for scrap in scraps)
    whole = scan(style, [text], tool_config_for({}))
    assert scan(style, text, tool_config_for({})) == whole
    assert whole[1] or whole[0] == text
