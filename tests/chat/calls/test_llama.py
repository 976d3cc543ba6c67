"""Llama 3's calls without their tag, which must be told from answers in JSON."""

import pytest

import ouzel
from ouzel.chat.calls.parser import make_parser
from ouzel.chat.formats import choose_format
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import Tool
from ouzel.formats import open_checkpoint
from tests import tiny
from tests.chat.agents import TOOLS, call, calling, result, turn
from tests.chat.calling import (
    INTEGER,
    SPECIAL_TOKENS,
    Parsed,
    encode,
    parse,
    record,
    write_vocabulary,
)
from tests.chat.claims import ASK, Chat
from tests.chat.grammar.test_grammar import allows, offering
from tests.puppet import Puppet, write_model

F = Tool("f", parameters=record(i=INTEGER))
STRICT = offering(Tool("f", parameters=F.parameters, is_strict=True))
OFFERED = {"name": "f", "parameters": F.parameters}
CALL, ONE = '{"name": "f", "parameters": {"i": 1}}', [("f", {"i": 1})]
PERSON = '{"name": "Alice", "age": 30}'


def read(tokenizer, text, tools=None):
    return parse(tokenizer, encode(tokenizer, text), tools or offering(F))


@pytest.mark.parametrize("tag", ["", "<|python_tag|>"])
@pytest.mark.parametrize(
    ("text", "count"),
    [
        (CALL, 1),
        (CALL[:-1], 1),
        ('{"type": "function", "name": "f", "parameters": {"i": "1"}}', 1),
        ('{\n    "name": "f",\n    "parameters": {\n        "i": 1\n    }\n}\n', 1),
        (f"{CALL}; {CALL};", 2),
        (f"{CALL}\n\n{CALL}", 2),
    ],
)
def test_calls_are_read_with_or_without_the_tag(families, tag, text, count):
    assert read(families["llama3"], tag + text) == Parsed("", count * ONE)


@pytest.mark.parametrize(
    "text",
    [
        PERSON,
        '{"name": "f", "age": 30}',
        CALL.replace('"f"', '"g"'),
        f"You could write {CALL}.",
        "{1, 2} is a set.",
        '<|python_tag|>brave_search.call(query="rain")',
    ],
)
def test_other_json_and_code_are_text(families, text):
    assert read(families["llama3"], text) == Parsed(text)


@pytest.fixture
def answer(tmp_path, monkeypatch):
    puppet, path = Puppet(monkeypatch), write_model(tmp_path, "llama3")

    def answer(script, **request):
        puppet.plan_answer(load_tokenizer(open_checkpoint(path)), script)
        with ouzel.load(path) as model:
            return model.chat([ASK], **{"tools": [OFFERED], "seed": 1, "max_tokens": 200} | request)

    return answer


@pytest.mark.parametrize("schema", [None, {}])
def test_the_name_in_an_answer_in_json_is_not_held_to_the_tools(answer, schema):
    given = answer(PERSON, schema=schema)
    assert (given.text, given.tool_calls) == (PERSON, [])


@pytest.mark.parametrize("strict", [False, True])
def test_an_untagged_call_ends_the_answer(answer, strict):
    given = answer(CALL, tools=[OFFERED | {"strict": strict}])
    assert [(made.name, made.arguments) for made in given.tool_calls] == ONE
    assert (given.text, given.finish_reason) == ("", "tool_calls")


@pytest.mark.parametrize("text", [PERSON, '{"city": "Oslo"}', '{"name": "f"}', "{1, 2} is a set."])
def test_a_strict_tool_does_not_turn_other_json_into_a_call(answer, text):
    given = answer(text, tools=[OFFERED | {"strict": True}])
    assert (given.text, given.tool_calls) == (text, [])


@pytest.mark.parametrize("start", ["{", '{"type": "function", '])
def test_an_untagged_call_of_a_strict_tool_is_enforced(families, start):
    call = start + CALL[1:]
    assert allows(families["llama3"], call, STRICT)
    assert read(families["llama3"], call, STRICT) == Parsed("", ONE)
    assert not allows(families["llama3"], call.replace("1", '"x"'), STRICT)


def test_a_strict_tool_gets_no_call_that_the_grammar_did_not_guide(families):
    text = '{"parameters": {"i": "x"}, "name": "f"}'
    assert read(families["llama3"], text, STRICT) == Parsed(text)


def test_json_that_starts_unlike_a_call_streams(families):
    tokenizer, text = families["llama3"], '{\n  "city": "Oslo",'
    parser = make_parser(tokenizer, [], offering(F))
    assert "".join(parser.push(token).answer for token in encode(tokenizer, text)) == text


def test_a_vocabulary_without_the_tag_can_be_made_to_call(tmp_path):
    """As that of Llama 3.0, which also lacks <|eom_id|>."""
    specials = ["<|eot_id|>", "<|start_header_id|>"]
    template = "{% for m in messages %}<|start_header_id|>{{ m.content }}<|eot_id|>{% endfor %}"
    with ouzel.load(tiny.write_with_tokens(tmp_path / "tiny.gguf", specials, template)) as model:
        assert model.chat_tokenizer.format.name == "llama3"
        given = model.chat([ASK], tools=[{"name": "f"}], tool_choice={"name": "f"}, seed=1)
    assert [made.name for made in given.tool_calls] == ["f"]


def test_a_fine_tune_with_another_template_gets_another_format():
    assert (
        choose_format([*SPECIAL_TOKENS["llama3"], "<|im_end|>"], "<|im_end|>", None).name
        == "generic"
    )


def test_each_call_gets_a_turn_and_is_followed_by_its_result(tmp_path):
    source = (
        "{% for m in messages %}<|start_header_id|>{{ m.role }}:{{ m.content }}"
        "{% for c in m.tool_calls %}{{ c.function.name }}{% endfor %}{% endfor %}"
    )
    chat = Chat(source, load_tokenizer(write_vocabulary("llama3", tmp_path, source)))
    both = calling(call("1", name="f"), call("2", name="g"), content="So.")
    text = chat.text([ASK, both, result("2", "b"), result("1", "a"), turn("user", "Why?")], TOOLS)
    assert text.split("<|start_header_id|>")[-6:] == [
        "assistant:So.", "assistant:f", "tool:a", "assistant:g", "tool:b", "user:Why?",
    ]  # fmt: skip
