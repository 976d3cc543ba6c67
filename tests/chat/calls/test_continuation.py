"""Prompts that end in the middle of the assistant's text, or of its reasoning."""

import pytest

from ouzel.chat.reasoning import skip_reasoning
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import (
    INTEGER,
    Parsed,
    built_trie,
    encode,
    grammar_for,
    parse,
    record,
    style_of,
)
from tests.chat.outputs import write_calls

_TOOLS = (Tool("f", "", record(i=INTEGER), is_strict=True),)
TOOL_CONFIGS = [ToolConfig(), ToolConfig(_TOOLS, _TOOLS)]
_NEXT = "<|end|><|start|>assistant"
_FINAL = "<|channel|>final<|message|>"
# What opens the reasoning, and what leads from it to the answer.
MARKUP = {
    "gemma": ("<|channel>thought\n", "\n<channel|>"),
    "qwen": ("<think>\n", "\n</think>\n\n"),
    "glm": ("<|assistant|><think>", "</think>"),
    "kimi": ("<|im_middle|><think>", "</think>"),
    "deepseek-v4": ("<｜Assistant｜><think>", "</think>"),
    "lfm": ("<|im_start|>assistant\n<think>", "</think>"),
    "minimax": ("]~b]ai\n<think>\n", "\n</think>\n\n"),
    "gpt-oss": ("<|start|>assistant<|channel|>analysis<|message|>", _NEXT + _FINAL),
}
STARTS = ["a", "one, two, ", "one,\n", "a long start " * 40]
RESTS = ["ee", " four", "\n\n  five", "thought\nof"]


@pytest.fixture(params=MARKUP)
def family(request):
    return request.param


def read(tokenizer, prompt, output, tool_config):
    return parse(tokenizer, encode(tokenizer, output), tool_config, prompt)


def allows(tokenizer, prompt, output, tool_config, schema=None):
    grammar = grammar_for(tokenizer, encode(tokenizer, prompt), tool_config, schema)
    matcher = grammar.start(built_trie(tokenizer, tokenizer.size)._tokens)
    ids = encode(tokenizer, output)
    return matcher.try_consume_tokens(ids) == len(ids) and matcher.is_accepting()


@pytest.mark.parametrize("tool_config", TOOL_CONFIGS, ids=["plain", "tools"])
def test_continued_reasoning_and_text_come_out_exactly(families, family, tool_config):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    for start in STARTS:
        for rest in RESTS:
            thought = read(tokenizer, opener + start, f"{rest}{closer}b", tool_config)
            assert thought == Parsed("b", [], rest)
            for prompt in (f"{opener}a{closer}{start}", f"{opener}{closer}{start}"):
                assert read(tokenizer, prompt, f"{rest} \n", tool_config) == Parsed(f"{rest} \n")


@pytest.mark.parametrize("family", ["gemma", "qwen", "glm", "granite"])
def test_a_turn_without_reasoning_is_continued_exactly(families, family):
    tokenizer = families[family]
    prompt = tokenizer.decode([min(tokenizer.stop_ids)]) + "assistant\none, two,"
    for rest in RESTS:
        assert read(tokenizer, prompt, rest, TOOL_CONFIGS[1]) == Parsed(rest)


def test_a_continued_answer_may_mention_the_special_tokens_of_reasoning(families):
    parsed = read(families["qwen"], "<think></think>Write ", "<think> first", ToolConfig())
    assert parsed == Parsed("<think> first")


def test_reasoning_is_skipped_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    for start in STARTS:
        skipped = tokenizer.decode(skip_reasoning(tokenizer, encode(tokenizer, opener + start)))
        assert skipped.strip() == closer.strip()
        assert skip_reasoning(tokenizer, encode(tokenizer, opener + closer + start)) == []


def test_a_grammar_goes_on_from_wherever_the_prompt_ends(families, family):
    tokenizer, (opener, closer) = families[family], MARKUP[family]
    thinking, answering, tools = opener + STARTS[-1], opener + closer + STARTS[-1], TOOL_CONFIGS[1]
    assert allows(tokenizer, thinking, f" so{closer}1", ToolConfig(), INTEGER)
    assert not allows(tokenizer, thinking, "1", ToolConfig(), INTEGER)
    assert allows(tokenizer, thinking, f" so{closer}text", tools)
    assert allows(tokenizer, answering, " and on", tools)
    for value, is_valid in ((1, True), ("x", False)):
        call = write_calls(style_of(tokenizer), "f", [{"i": value}])
        output = f" on{_NEXT if family == 'gpt-oss' else ''}{call}"
        for prompt in (thinking, answering):
            assert allows(tokenizer, prompt, output, tools) == is_valid
            assert read(tokenizer, prompt, output, tools).calls == [("f", {"i": value})]


@pytest.mark.parametrize(
    ("written", "is_valid"),
    [
        ("s='a\\'b', e='x', b=True, o={'k': None}", False),  # an object's keys are JSON's
        ("""s='a\\'b', e='x', b=True, o={"k": None}""", True),
        ('s="a\\"b", e="x", b=true, o={"k": null}', True),
        ("s='long', e='x', b=True, o={}", False),
        ("s='a', e='y', b=True, o={}", False),
        ("s='a', e='x', b=None, o={}", False),
        ("s='a', e='x', b=True", False),
    ],
)
def test_lfm_is_held_to_a_schema_in_pythons_spelling_or_in_jsons(families, written, is_valid):
    text, flag = {"type": "string", "maxLength": 3}, {"type": "boolean"}
    schema = record(s=text, e={"enum": ["x"]}, b=flag, o={"type": "object"})
    tools = (Tool("f", "", schema, is_strict=True),)
    call = f"<|tool_call_start|>[f({written})]<|tool_call_end|>"
    assert allows(families["lfm"], "", call, ToolConfig(tools, tools)) == is_valid
