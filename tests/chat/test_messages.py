import pytest

from ouzel.chat.messages import checked_messages
from ouzel.chat.tools import make_tool_config
from ouzel.errors import RequestError
from tests.tokenizer.files import encode_chat

CYCLE = []
CYCLE += [CYCLE, CYCLE]


@pytest.fixture(scope="module")
def echo(tiny):
    return tiny.template("{% for m in messages %}[{{ m.content }}]{% endfor %}")


def test_parts_are_joined_and_no_content_is_empty(echo):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    messages = [{"role": "user", "content": content} for content in (parts, None, [])]
    assert echo.render(checked_messages([*messages, {"role": "user"}])) == "[ab][][][]"
    assert messages[0]["content"] is parts


@pytest.mark.parametrize(
    ("kind", "noun"),
    [("image", "image"), ("image_url", "image"), ("input_audio", "audio"), ("file", "file")],
)
def test_a_note_stands_for_what_is_not_text(echo, kind, noun):
    parts = [{"type": "text", "text": "See "}, {"type": kind, kind: {"url": "data:,otter"}}]
    text = echo.render(checked_messages([{"role": "tool", "content": parts}]))
    assert text == f"[See [{noun} omitted: this model reads text only]]"


def test_invalid_unicode_becomes_replacement_characters(echo):
    bad, good = ([{"role": "user", "content": text}] for text in ("a\udce9", "a\ufffd"))
    assert echo.render(bad) == echo.render(good)
    assert encode_chat(echo, bad) == encode_chat(echo, good)


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([], "at least one"),
        ("hello", "must be a list"),
        ({"role": "user"}, "must be a list"),
        (["hello"], r"messages\[0\] must be a mapping"),
        ([{"role": "user"}, {"content": "a"}], r"messages\[1\].*role"),
        ([{"role": 1}], "role"),
        ([{"role": "user", "text": "a"}], "another key"),
        ([{"role": "user", "content": 1}], "not int"),
        ([{"role": "user", "content": [{"type": "txt"}]}], r"content\[0\] must be a text"),
        ([{"role": "user", "content": "", "extra": object()}], "not JSON"),
        ([{"role": "user", "content": "", "extra": CYCLE}], "nested"),
    ],
)
def test_bad_messages_are_refused(echo, messages, message):
    with pytest.raises(RequestError, match=message):
        encode_chat(echo, messages)


@pytest.mark.parametrize("tools", ["f", {"name": "f"}, [print]])
def test_bad_tools_are_refused(tools):
    with pytest.raises(RequestError, match="tools must be"):
        make_tool_config(tools)
