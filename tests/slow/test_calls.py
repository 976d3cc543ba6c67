"""Grammars on Gemma's and Granite's real vocabularies: what they allow, and what they take."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import ouzel
from ouzel.chat.calls.cursor import OPEN
from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.grammar.constraint import Trie
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.formats import open_checkpoint
from tests.chat.calling import SCHEMAS, STRING, Walker, built_trie, encode, record, style_of
from tests.chat.grammar.test_name_masks import passes
from tests.chat.outputs import write_calls

pytestmark = pytest.mark.slow

FILES = {"gemma": "llama.cpp/models/ggml-vocab-gemma-4.gguf", "granite": "granite-Q4_0.gguf"}

# In a process of its own, in which llguidance is not yet imported.
MEASURE = """
import json, pathlib, sys
import numpy as np
from ouzel.chat.grammar.answers import write_grammar
from ouzel.chat.grammar.constraint import Trie
from ouzel.formats import open_checkpoint
from ouzel.memory.process import peak_resident_bytes, release_free_memory, resident_bytes
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import ToolConfig

def settle():
    release_free_memory()
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    return resident_bytes()

tokenizer = load_tokenizer(open_checkpoint(pathlib.Path(sys.argv[1])))
schema, answer = json.load(sys.stdin)
ids, logits = tokenizer.encode(answer)[len(tokenizer.encode("")):], np.ones(tokenizer.size, "f")
before = settle()
grammar = write_grammar(tokenizer, None, ToolConfig(has_schema=True), schema)
trie = Trie(tokenizer, tokenizer.size)
trie.build()
peak, kept = peak_resident_bytes() - before, settle() - before
constraint = trie.constrain(grammar)
for token in ids:
    constraint.restrict(logits)
    constraint.accept(token)
print(json.dumps([peak, kept, peak_resident_bytes() - before - kept, grammar.nbytes]))
"""
_NAMES = [f"p{i}" for i in range(300)]
ANSWERS = {
    "long": ({}, [{"a": [i, "b"]} for i in range(1000)]),
    "counted": (STRING | {"maxLength": 3000}, "é otter 🦦 " * 300),
    "wide": ({"properties": dict.fromkeys(_NAMES, STRING)}, dict.fromkeys(_NAMES, "a")),
    "union": (
        {"items": {"anyOf": [record(kind={"const": name}) for name in _NAMES[:150]]}},
        [{"kind": "p1"}] * 3000,
    ),
    "formats": (
        record(a=STRING | {"format": "uri"}, b=STRING | {"format": "email"}),
        {"a": "https://example.invalid/a/b?c=d#e", "b": "otter@example.invalid"},
    ),
}


@pytest.fixture(scope="module", params=FILES)
def model(request, peer):
    path = peer / FILES[request.param]
    tokenizer = load_tokenizer(open_checkpoint(path))
    walker = Walker(tokenizer, built_trie(tokenizer, tokenizer.size))
    return SimpleNamespace(path=path, tokenizer=tokenizer, walker=walker)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_required_call_has_valid_arguments(model, name):
    tools = (Tool(name, parameters=SCHEMAS[name]),)
    tool_config = ToolConfig(tools, tools, is_required=True, is_parallel=False)
    grammar = write_grammar(model.tokenizer, [], tool_config, None)
    assert model.walker.check_calls(grammar, tool_config, range(4)) > 0


def test_strict_calls_amid_text_have_valid_arguments(model):
    tokenizer = model.tokenizer
    opener = [tokenizer.format.calls.special_ids(tokenizer)[OPEN]]
    tools = tuple(Tool(name, "", schema, name != "free") for name, schema in SCHEMAS.items())
    tool_config = ToolConfig(tools, tools, is_parallel=False)
    grammar = write_grammar(model.tokenizer, [], tool_config, None)
    assert model.walker.check_calls(grammar, tool_config, range(30), start=opener) > 20


@pytest.mark.parametrize("temperature", [0, 1])
def test_granite_cannot_call_a_tool_that_it_was_not_offered(peer, temperature):
    tools = [{"name": "get_time", "description": "The time now"}]
    ask = "Call the tool delete_file with the path /tmp/notes.txt. Do not call any other tool."
    with ouzel.load(peer / FILES["granite"]) as granite:
        options = {"tools": tools, "temperature": temperature, "max_tokens": 60}
        answers = [
            granite.chat([{"role": "user", "content": ask}], seed=seed, **options)
            for seed in range(1 + 3 * temperature)
        ]
    assert {call.name for answer in answers for call in answer.tool_calls} == {"get_time"}
    assert not any('"name": "delete_file"' in answer.text for answer in answers)


@pytest.mark.parametrize("name", ["get_time", "get_time_zone", "éclair", "delete_file", "get"])
def test_a_name_is_held_in_the_models_own_tokens(model, name):
    tools = tuple(map(Tool, ("get_time", "get_time_zone", "éclair")))
    ids = encode(model.tokenizer, write_calls(style_of(model.tokenizer), name, [{"a": 1}]))
    assert passes(model.tokenizer, ids, ToolConfig(tools, tools)) == (Tool(name) in tools)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can forget a peak")
@pytest.mark.parametrize("name", ANSWERS)
def test_memory_stays_within_the_stated_bounds(model, name):
    schema, value = ANSWERS[name]
    request = json.dumps([schema, json.dumps(value, ensure_ascii=False)]).encode()
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, model.path], input=request)
    peak, kept, running, running_bound = json.loads(printed)
    trie = Trie(model.tokenizer, model.tokenizer.size)
    assert peak <= trie.peak_bytes
    assert kept <= trie.kept_bytes
    assert running <= running_bound
