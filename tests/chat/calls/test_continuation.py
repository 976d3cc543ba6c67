"""Prompts that end in the middle of the assistant's text, or of its reasoning."""

import pytest

from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.reasoning import skip_reasoning
from ouzel.chat.tools import Tool, Toolbox
from tests.chat.calling import INTEGER, Parsed, built_trie, encode, parse, record
from tests.chat.outputs import write_calls

_TOOLS = (Tool("f", "", record(i=INTEGER), is_strict=True),)
TOOLBOXES = [Toolbox(), Toolbox(_TOOLS, _TOOLS)]
_NEXT = "<|end|><|start|>assistant"
_FINAL = "<|channel|>final<|message|>"
# What opens the reasoning, and what leads from it to the answer.
MARKUP = {
    "gemma": ("<|channel>thought\n", "\n<channel|>"),
    "qwen": ("<think>\n", "\n</think>\n\n"),
    "glm": ("<|assistant|><think>", "</think>"),
    "kimi": ("<|im_middle|><think>", "</think>"),
    "deepseek-v4": ("<｜Assistant｜><think>", "</think>"),
    "gpt-oss": ("<|start|>assistant<|channel|>analysis<|message|>", _NEXT + _FINAL),
}
STARTS = ["a", "one, two, ", "one,\n", "a long start " * 40]
RESTS = ["ee", " four", "\n\n  five", "thought\nof"]


@pytest.fixture(params=MARKUP)
def family(request):
    return request.param


def read(tokenizer, prompt, output, toolbox):
    return parse(tokenizer, encode(tokenizer, output), toolbox, prompt)


def allows(tokenizer, prompt, output, toolbox, schema=None):
    grammar = write_grammar(tokenizer, encode(tokenizer, prompt), toolbox, schema)
    matcher = grammar.start(built_trie(tokenizer, tokenizer.size)._tokens)
    ids = encode(tokenizer, output)
    return matcher.try_consume_tokens(ids) == len(ids) and matcher.is_accepting()


@pytest.mark.parametrize("toolbox", TOOLBOXES, ids=["plain", "tools"])
def test_continued_reasoning_and_text_come_out_exactly(families, family, toolbox):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    for start in STARTS:
        for rest in RESTS:
            thought = read(tokenizer, opener + start, f"{rest}{closer}b", toolbox)
            assert thought == Parsed("b", [], rest)
            for prompt in (f"{opener}a{closer}{start}", f"{opener}{closer}{start}"):
                assert read(tokenizer, prompt, f"{rest} \n", toolbox) == Parsed(f"{rest} \n")


@pytest.mark.parametrize("family", ["gemma", "qwen", "glm", "granite"])
def test_a_turn_without_reasoning_is_continued_exactly(families, family):
    tokenizer = families[family]
    prompt = tokenizer.decode([min(tokenizer.stop_ids)]) + "assistant\none, two,"
    for rest in RESTS:
        assert read(tokenizer, prompt, rest, TOOLBOXES[1]) == Parsed(rest)


def test_a_continued_answer_may_mention_the_markers_of_reasoning(families):
    parsed = read(families["qwen"], "<think></think>Write ", "<think> first", Toolbox())
    assert parsed == Parsed("<think> first")


def test_reasoning_is_skipped_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    for start in STARTS:
        skipped = tokenizer.decode(skip_reasoning(tokenizer, encode(tokenizer, opener + start)))
        assert skipped.strip() == closer.strip()
        assert skip_reasoning(tokenizer, encode(tokenizer, opener + closer + start)) == []


def test_a_grammar_goes_on_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    thinking, answering, tools = opener + STARTS[-1], opener + closer + STARTS[-1], TOOLBOXES[1]
    assert allows(tokenizer, thinking, f" so{closer}1", Toolbox(), INTEGER)
    assert not allows(tokenizer, thinking, "1", Toolbox(), INTEGER)
    assert allows(tokenizer, thinking, f" so{closer}text", tools)
    assert allows(tokenizer, answering, " and on", tools)
    for value, is_valid in ((1, True), ("x", False)):
        call = write_calls(tokenizer.dialect.calls, "f", [{"i": value}])
        output = f" on{_NEXT if family == 'gpt-oss' else ''}{call}"
        for prompt in (thinking, answering):
            assert allows(tokenizer, prompt, output, tools) == is_valid
            assert read(tokenizer, prompt, output, tools).calls == [("f", {"i": value})]
