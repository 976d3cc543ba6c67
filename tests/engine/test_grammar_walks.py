"""Random walks: whatever a grammar allows, the parser reads and `jsonschema` accepts."""

import json
from types import SimpleNamespace

import jsonschema
import pytest

from ouzel.engine.grammar import Trie, write_grammar
from ouzel.text.tools import Tool, Toolbox
from tests.text.calling import SCHEMAS, Walker, encode, make_tokenizer, parse, slow_but

SEEDS = range(8)


@pytest.fixture(scope="module", params=slow_but("gemma", "qwen", "granite"))
def family(request, tmp_path_factory):
    tokenizer = make_tokenizer(request.param, tmp_path_factory.mktemp("v"))
    walker = Walker(tokenizer, Trie(tokenizer, tokenizer.size))
    return SimpleNamespace(tokenizer=tokenizer, walker=walker)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_required_call_has_valid_arguments(family, name):
    tools = (Tool(name, parameters=SCHEMAS[name]),)
    toolbox = Toolbox(tools, tools, is_required=True, is_parallel=False)
    grammar = write_grammar(family.tokenizer, [], toolbox, None)
    assert family.walker.check_calls(grammar, toolbox, SEEDS) > len(SEEDS) / 2


@pytest.mark.parametrize("is_required", slow_but(False, among=[False, True]))
@pytest.mark.parametrize("prompt", ["", pytest.param("<think>\n", marks=pytest.mark.slow)])
def test_no_way_into_a_call_escapes_the_grammar(family, is_required, prompt):
    strict = [Tool(name, "", SCHEMAS[name], True) for name in ("bounded", "some", "recursive")]
    tools = (*strict, Tool("bound", parameters=SCHEMAS["bounded"]))
    toolbox = Toolbox(tools, tools, is_required)
    grammar = write_grammar(family.tokenizer, encode(family.tokenizer, prompt), toolbox, None)
    assert family.walker.check_calls(grammar, toolbox, range(40), prompt) > 0


@pytest.mark.parametrize(
    "name", slow_but("scalars", among=["none", "free", "scalars", "unions", "recursive"])
)
def test_an_answer_is_either_calls_or_json(family, name):
    tools = (Tool("f", "", SCHEMAS["bounded"], True),)
    toolbox = Toolbox(tools, tools, is_parallel=False)
    grammar = write_grammar(family.tokenizer, [], toolbox, SCHEMAS[name])
    walks = filter(None, (family.walker.walk(grammar, seed) for seed in range(20)))
    answers = [parse(family.tokenizer, ids, toolbox, has_schema=True) for ids in walks]
    assert {bool(answer.calls) for answer in answers} == {False, True}
    for answer in answers:
        for _, arguments in answer.calls:
            jsonschema.validate(arguments, SCHEMAS["bounded"])
        if not answer.calls:
            jsonschema.validate(json.loads(answer.answer), SCHEMAS[name])
