"""Inkling's messages and Kimi K3's tags."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.calls.parser import make_parser
from ouzel.chat.reasoning import skip_reasoning
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import INTEGER, SPECIAL_TOKENS, STRING, Parsed, encode, parse, record
from tests.chat.calls.test_continuation import allows
from tests.chat.outputs import write_calls

_F = Tool("f", "", record(i=INTEGER, s=STRING), is_strict=True)
TOOL_CONFIG = ToolConfig((_F,), (_F,))
ARGUMENTS = {"i": 1, "s": ' 7 & "<b>"\n'}
# What opens the reasoning, what leads from it to the answer, and what ends that.
MARKUP = {
    "inkling": (
        "<|message_model|><|content_thinking|>",
        "<|end_message|><|message_model|><|content_text|>",
        "<|end_message|>",
    ),
    "kimi-k3": (
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "<|close|>response<|sep|><|close|>message<|sep|>",
    ),
}


@pytest.fixture(params=MARKUP)
def family(request):
    return request.param


@pytest.fixture
def read(families, family):
    def read(output, prompt="", tool_config=TOOL_CONFIG, **options):
        ids = encode(families[family], output)
        return parse(families[family], ids, tool_config, prompt, **options)

    return read


def test_reasoning_and_text_are_told_apart_wherever_the_prompt_ends(read, family):
    opener, closer, end = MARKUP[family]
    assert read(f"{opener}\nHm.\n{closer} a\n{end}") == Parsed(" a\n", [], "Hm.")
    assert read(f" on{closer}a{end}", f"{opener}Hm,") == Parsed("a", [], " on")
    assert read(f" on{end}", f"{opener}Hm.{closer}So") == Parsed(" on")


def test_text_passes_as_it_comes(families, family):
    tokenizer, (opener, closer, _) = families[family], MARKUP[family]
    parser = make_parser(tokenizer, encode(tokenizer, opener + closer), TOOL_CONFIG)
    assert [parser.push(token).answer for token in encode(tokenizer, "a <|")] == list("a <|")


def test_markup_that_is_spelled_in_ordinary_tokens_is_text(read, family):
    opener, closer, end = MARKUP[family]
    assert read("¦".join(end + opener), opener + closer) == Parsed(end + opener)


def test_calls_follow_text_and_keep_their_types(read, family):
    output = write_calls(family, "f", [ARGUMENTS, {}], "So.")
    assert read(output) == Parsed("So.", [("f", ARGUMENTS), ("f", {})])
    assert read(output, "", replace(TOOL_CONFIG, is_parallel=False)).calls == [("f", ARGUMENTS)]


@pytest.mark.parametrize("is_cut", [False, True])
def test_half_a_call_is_text(read, family, is_cut):
    output = write_calls(family, "f", [{"s": "remove all but"}]).partition(" but")[0]
    parsed = read(output, is_cut=is_cut)
    assert (parsed.calls, parsed.answer.count("remove all")) == ([], 1)


def test_an_answer_that_is_cut_inside_other_markup_shows_none_of_it(read, family):
    opener, closer, _ = MARKUP[family]
    header = {"inkling": "<|end_message|><|message_model|>wea", "kimi-k3": "<|close|>resp"}[family]
    assert read(f"a{header}", opener + closer, is_cut=True) == Parsed("a")


def test_reasoning_is_skipped_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer, _) = families[family], MARKUP[family]
    assert tokenizer.decode(skip_reasoning(tokenizer, encode(tokenizer, f"{opener}a"))) == closer
    assert skip_reasoning(tokenizer, encode(tokenizer, opener + closer)) == []
    assert closer.endswith(tokenizer.decode(skip_reasoning(tokenizer, [])) or "nothing")


def test_a_grammar_goes_on_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer, end) = families[family], MARKUP[family]
    for prompt, start in [("", opener), (opener, "")]:
        assert allows(tokenizer, prompt, f"{start}Hm.{closer}1{end}", ToolConfig(), INTEGER)
        assert not allows(tokenizer, prompt, f"{start}Hm.{closer}a{end}", ToolConfig(), INTEGER)
    for arguments, is_valid in [(ARGUMENTS, True), (ARGUMENTS | {"i": "x"}, False)]:
        output = write_calls(family, "f", [arguments] * 2, "So, on").partition("So,")[2]
        assert allows(tokenizer, f"{opener}{closer}So,", output, TOOL_CONFIG) == is_valid


@pytest.mark.parametrize("family", ["inkling"])
def test_inklings_prompt_may_open_its_first_message(read, families, family):
    start, output = "<|message_model|>", write_calls(family, "f", [ARGUMENTS])
    assert read(output.removeprefix(start), start) == Parsed("", [("f", ARGUMENTS)])
    assert allows(families[family], start, output.removeprefix(start), TOOL_CONFIG)


@pytest.mark.parametrize("family", ["inkling"])
def test_a_call_of_inklings_that_names_two_tools_is_text(read, family):
    parsed = read(write_calls(family, "f", [{"i": 7}]).replace("f<", "g<"))
    assert (parsed.calls, "7" in parsed.answer) == ([], True)


@pytest.mark.parametrize("family", ["kimi-k3"])
def test_kimi_k3_may_give_its_arguments_as_json_and_escapes_attributes(read):
    def call(body):
        return f'<|open|>call tool="f" index="1"<|sep|>{body}<|close|>call<|sep|>'

    as_json = '<|open|>json type="object"<|sep|>{"i": 1}<|close|>json<|sep|>'
    escaped = (
        '<|open|>argument key="&amp;quot;&quot;" type="string"<|sep|>1<|close|>argument<|sep|>'
    )
    assert read(call(as_json) + call(escaped)).calls == [("f", {"i": 1}), ("f", {'&quot;"': "1"})]


@pytest.mark.parametrize("family", MARKUP)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_tokens_are_parsed_and_the_last_words_are_kept(families, family, data):
    words = [
        *SPECIAL_TOKENS[family][1:],
        *MARKUP[family],
        'call tool="f"',
        "argument",
        "{",
        '"',
        "é",
    ]
    output = "".join(data.draw(st.lists(st.sampled_from(words), max_size=12)))
    ids = encode(families[family], f"{output}{MARKUP[family][1]}last words")
    assert parse(families[family], ids, TOOL_CONFIG).answer.endswith("last words")
