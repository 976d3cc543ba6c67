"""Random walks: whatever a grammar allows, the parser reads and `jsonschema` accepts."""

import json
from dataclasses import replace
from types import SimpleNamespace

import jsonschema
import pytest

from ouzel.chat.calls.cursor import BEGIN, OPEN
from ouzel.chat.calls.sections import CALL
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import (
    SCHEMAS,
    Walker,
    built_trie,
    encode,
    grammar_for,
    make_tokenizer,
    parse,
    slow_but,
    style_of,
)

SEEDS = range(8)


@pytest.fixture(scope="module", params=slow_but("gemma", "qwen", "granite"))
def family(request, tmp_path_factory):
    tokenizer = make_tokenizer(request.param, tmp_path_factory.mktemp("v"))
    walker = Walker(tokenizer, built_trie(tokenizer, tokenizer.size))
    return SimpleNamespace(tokenizer=tokenizer, walker=walker)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_required_call_has_valid_arguments(family, name):
    tools = (Tool(name, parameters=SCHEMAS[name]),)
    tool_config = ToolConfig(tools, tools, is_required=True, is_parallel=False)
    grammar = grammar_for(family.tokenizer, [], tool_config, None)
    assert family.walker.check_calls(grammar, tool_config, SEEDS) > len(SEEDS) / 2


def offer_several(is_required):
    strict = [Tool(name, "", SCHEMAS[name], True) for name in ("bounded", "some", "recursive")]
    tools = (*strict, Tool("bound", parameters=SCHEMAS["bounded"]))
    return ToolConfig(tools, tools, is_required, is_parallel=False)


def ways_into_a_call(tokenizer, text):
    """Each opener that the parser knows, after `text`: as a special token, or spelled out."""
    if style_of(tokenizer) == "harmony":
        return ["<|channel|>commentary to=", "<|channel|>analysis to=", " to="]
    if style_of(tokenizer) == "inkling":
        return ["<|message_model|>some", "<|message_model|>bound"]
    if style_of(tokenizer) == "kimi-k3":
        return [f"<|open|>response<|sep|>{text}<|close|>response<|sep|><|open|>tools"]
    syntax = tokenizer.format.calls
    spellings = str.maketrans(dict(syntax.special_tokens))
    ways = [
        ("" if BEGIN in opener else text) + "¦".join(opener).translate(spellings)
        for opener in syntax.openers
        if opener != CALL  # a grammar allows it only in a section
        and (text or BEGIN not in opener)  # and this only where it allows text
        and (opener != OPEN or OPEN in syntax.special_ids(tokenizer))
    ]
    # Llama's brace may open an answer in JSON too, until a tool's name and "parameters" follow.
    untagged = [f'{{{kind}"name": "some", "parameters":' for kind in ("", '"type": "function", ')]
    return [each for way in ways for each in (untagged if way == "¦{" else [way])]


@pytest.mark.parametrize("is_required", slow_but(False, among=[False, True]))
def test_every_way_into_a_call_ends_in_a_valid_call(family, is_required):
    tokenizer, tool_config = family.tokenizer, offer_several(is_required)
    grammar = grammar_for(tokenizer, [], tool_config, None)
    for way in ways_into_a_call(tokenizer, "" if is_required else "So: "):
        start = encode(tokenizer, way)
        ended = sum(family.walker.walk(grammar, seed, start) is not None for seed in SEEDS)
        assert family.walker.check_calls(grammar, tool_config, SEEDS, "", start) == ended, way
        assert ended >= len(SEEDS) * 3 / 4, way


@pytest.mark.parametrize("is_required", slow_but(True, among=[False, True]))
def test_no_call_in_reasoning_escapes_the_grammar(family, is_required):
    tokenizer, tool_config = family.tokenizer, offer_several(is_required)
    style = tokenizer.format.reasoning
    prompt = style.opener + style.label if style else ""
    grammar = grammar_for(tokenizer, encode(tokenizer, prompt), tool_config, None)
    for way in ways_into_a_call(tokenizer, "Hm. " if style else ""):
        count = family.walker.check_calls(
            grammar, tool_config, SEEDS, prompt, encode(tokenizer, way)
        )
        assert count >= len(SEEDS) / 2 or not is_required, way


@pytest.mark.parametrize("is_required", slow_but(False, among=[False, True]))
def test_several_calls_in_an_answer_are_all_valid(family, is_required):
    tokenizer, tool_config = family.tokenizer, replace(offer_several(is_required), is_parallel=True)
    grammar = grammar_for(tokenizer, [], tool_config, None)
    start = encode(tokenizer, ways_into_a_call(tokenizer, "")[0])
    assert family.walker.check_calls(grammar, tool_config, range(20), "", start) >= 15


@pytest.mark.parametrize(
    "name", slow_but("scalars", among=["none", "free", "scalars", "unions", "recursive"])
)
def test_an_answer_is_either_calls_or_json(family, name):
    tools = (Tool("f", "", SCHEMAS["bounded"], True),)
    tool_config = ToolConfig(tools, tools, is_parallel=False)
    grammar = grammar_for(family.tokenizer, [], tool_config, SCHEMAS[name])
    walks = filter(None, (family.walker.walk(grammar, seed) for seed in range(20)))
    answers = [parse(family.tokenizer, ids, tool_config, has_schema=True) for ids in walks]
    assert {bool(answer.calls) for answer in answers} == {False, True}
    for answer in answers:
        for _, arguments in answer.calls:
            jsonschema.validate(arguments, SCHEMAS["bounded"])
        if not answer.calls:
            jsonschema.validate(json.loads(answer.answer), SCHEMAS[name])
