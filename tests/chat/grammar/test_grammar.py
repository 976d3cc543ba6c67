import gc
import json
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest

from ouzel.chat.grammar.answers import banned_ids
from ouzel.chat.grammar.schemas import check_schema
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.errors import RequestError
from tests.chat.calling import INTEGER, STRING, Families, built_trie, encode, grammar_for, record
from tests.chat.outputs import write_calls
from tests.driving import make_sampler

WEATHER = Tool("weather", "", record(days=INTEGER, city=STRING), is_strict=True)
LOOKS_AHEAD = record(a={"type": "string", "pattern": "^(?!-)"})
GEMMA_CALL = '<|tool_call>call:weather{city:<|"|>a "b"\n<|"|>,days:2}<tool_call|>'
QWEN_FUNCTION = (
    "<function=weather>\n<parameter=days>\n2\n</parameter>\n"
    '<parameter=city>\na "b"\n\n</parameter>\n</function>'
)
QWEN_CALL = f"<tool_call>\n{QWEN_FUNCTION}\n</tool_call>"
ANALYSIS = "<|channel|>analysis<|message|>any {<|end|><|start|>assistant"
JSON_CALL = '{"name": "weather", "arguments": {"days": 2, "city": "a"}}'


def offering(*tools, **options):
    return ToolConfig(tools, tools, **options)


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return Families(tmp_path_factory)


def start(tokenizer, tool_config=None, schema=None, prompt="", width=None):
    grammar = grammar_for(tokenizer, encode(tokenizer, prompt), tool_config or ToolConfig(), schema)
    return built_trie(tokenizer, width or tokenizer.size).constrain(grammar)


def allowed_ids(constraint, width):
    logits = np.ones(width, np.float32)
    constraint.restrict(logits)
    assert set(logits) <= {1, -np.inf}
    return set(np.flatnonzero(logits == 1))


def allows(tokenizer, answer, *request, **options):
    """Whether the answer may be written, and may then end."""
    constraint = start(tokenizer, *request, **options)
    for token in [*encode(tokenizer, answer), min(tokenizer.stop_ids)]:
        if token not in allowed_ids(constraint, tokenizer.size):
            return False
        constraint.accept(token)
    return True


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"a":[1,"é"]}', True),
        (json.dumps({"a": [1, {"b": "c"}]}, indent=4), True),
        ('\n{ "a": 1 }', True),
        ('{"a":   1}', False),
        ('{\n\n"a": 1}', False),
        ('{"a": 1} ', False),
        ('{"a": 1', False),
        ("[1]", False),
        ('{"a": "<filename>"}', False),
        ('{"a": "<file¦name>"}', True),
    ],
)
def test_json_has_little_white_space_and_no_special_tokens(families, answer, expected):
    assert allows(families["granite"], answer, schema={"type": "object"}) == expected


@pytest.mark.parametrize(
    ("family", "prompt", "answer", "expected"),
    [
        ("qwen", "<think>\n", "any {\n</think>\n\n1", True),
        ("qwen", "<think>\n", "1", False),
        ("qwen", "<think>\n", "a</think>", False),
        ("qwen", "", "<think>a</think>1", True),
        ("qwen", "", "1", True),
        ("qwen", "<think>\n\n</think>\n\n", "<think>a</think>1", False),
        ("gemma", "", "<|channel>thought\na<channel|>1", True),
        ("gemma", "", "<|channel>thought\na<channel|>a", False),
        ("gemma", "<|channel>thought\n<channel|>", "1", True),
        ("glm", "", "\n<think>a</think>\n1", True),
        ("gpt-oss", "", "1", False),
        ("gpt-oss", "", "<|channel|>final <|constrain|>json<|message|>1", True),
        ("gpt-oss", "", f"{ANALYSIS}<|channel|>final<|message|>1", True),
        ("gpt-oss", "", f"{ANALYSIS}<|channel|>final<|message|>a", False),
        (
            "gpt-oss",
            "",
            ANALYSIS.replace("analysis", "commentary") + "<|channel|>final<|message|>1",
            False,
        ),
    ],
)
def test_enforcement_begins_after_the_reasoning(families, family, prompt, answer, expected):
    assert allows(families[family], answer, schema=INTEGER, prompt=prompt) == expected


@pytest.mark.parametrize(
    ("family", "call", "two"),
    [
        ("gemma", GEMMA_CALL, GEMMA_CALL * 2),
        ("qwen", QWEN_CALL, f"{QWEN_CALL}\n{QWEN_CALL}"),
        ("qwen-spelled", QWEN_CALL, f"{QWEN_CALL}\n{QWEN_CALL}"),
        ("qwen", QWEN_FUNCTION, f"{QWEN_FUNCTION}\n{QWEN_CALL}"),
        ("granite", f"<|tool_call|>[{JSON_CALL}]", f"<|tool_call|>[{JSON_CALL}, {JSON_CALL}]"),
        ("granite", f"<tool_call>[{JSON_CALL}]", f"<tool_call>[{JSON_CALL}]" * 2),
    ],
    ids=["gemma", "qwen", "qwen-spelled", "unwrapped", "granite", "granite-spelled"],
)
@pytest.mark.parametrize("is_required", [False, True])
def test_calls_are_enforced_in_a_familys_own_syntax(families, family, call, two, is_required):
    def can_write(answer, **options):
        tool_config = offering(WEATHER, is_required=is_required, **options)
        return allows(families[family], answer, tool_config)

    assert can_write(call, is_parallel=False)
    assert can_write(two)
    assert not can_write(two, is_parallel=False)
    assert not can_write(call.replace("2", "x"))
    assert not can_write(call.replace("weather", "other"))
    assert can_write("No call.") == can_write(f"So:\n\n{call}") == (not is_required)


@pytest.mark.parametrize(
    ("family", "style"),
    [
        ("qwen3", "qwen-json"), ("nemotron", "qwen"), ("glm", "glm"), ("glm", "glm-4.5"),
        ("ling", "glm-4.5"), ("deepseek-v3", "deepseek-v3"), ("deepseek-v3.1", "deepseek-v3.1"),
        ("deepseek-v4", "dsml"), ("kimi", "kimi"), ("gpt-oss", "harmony"),
        ("deepseek-v4.1", "deepseek-v4.1"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("is_required", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_grammar_allows_the_calls_that_a_model_would_write(families, family, style, is_required):
    def can_write(*calls, name="weather", text="", **options):
        tool_config = offering(WEATHER, is_required=is_required, **options)
        return allows(families[family], write_calls(style, name, calls, text), tool_config)

    valid = {"days": 2, "city": 'a "b"\n</'}
    assert can_write(valid, is_parallel=False)
    assert can_write(valid, valid) == (style != "harmony")
    assert not can_write(valid, valid, is_parallel=False)
    assert not can_write(valid | {"days": "x"})
    assert not can_write(valid, name="other")
    assert can_write(valid, text="So:") == (not is_required)


def test_a_raw_prompt_of_gpt_oss_is_followed_by_json_alone(families):
    tokenizer = families["gpt-oss"]
    grammar = grammar_for(tokenizer, None, ToolConfig(), INTEGER)
    constraint = built_trie(tokenizer, tokenizer.size).constrain(grammar)
    assert encode(tokenizer, "7")[0] in allowed_ids(constraint, tokenizer.size)


def test_tools_that_are_not_strict_are_left_free(families):
    other, loose = families["other"], Tool("loose", parameters=LOOKS_AHEAD)
    assert grammar_for(other, [], offering(loose), None) is None
    assert grammar_for(other, [], ToolConfig((WEATHER,)), None) is None
    call = '<tool_call>[{"name": "loose", "arguments": {"z": []}}]'
    assert allows(other, call, offering(loose, WEATHER))
    with pytest.raises(RequestError, match=r"the tool 'loose' .*look-ahead"):
        grammar_for(other, [], offering(WEATHER, loose, is_required=True), None)


@pytest.mark.parametrize(
    ("family", "tool", "cause"),
    [
        ("other", Tool("f", parameters=STRING), "must be an object"),
        ("gemma", Tool("a{b"), "cannot write the name"),
        ("qwen", Tool("a>b"), "cannot write the name"),
        ("deepseek-v4", Tool('a"b'), "cannot write the name"),
        *((family, Tool("a b"), "cannot write the name") for family in ("glm", "kimi", "gpt-oss")),
    ],
)
def test_a_tool_that_cannot_be_called_is_refused(families, family, tool, cause):
    with pytest.raises(RequestError, match=cause):
        grammar_for(families[family], [], offering(tool, is_required=True), None)


def chain(length):
    links = {str(i): record(a={"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(length): INTEGER}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (LOOKS_AHEAD, "pattern.*look-ahead"),
        (record(a={"contains": {"pattern": "a"}}), "contains"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"dependencies": {"a": ["b"]}}, "dependencies"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "oneOf"),
        ({"oneOf": [INTEGER, {}], "x-guidance": {"coerce_one_of": True}}, "oneOf"),
        ({"type": "string", "format": "color"}, "format 'color'"),
        ({"type": "string", "format": "color", "x-guidance": {"lenient": True}}, "format"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "unsatisfiable"),
        ({"$ref": "#"}, "unsatisfiable"),
        (record(a={"$ref": "#"}), "unsatisfiable"),
        ({"$ref": "https://example.invalid/a.json"}, r"\$ref.*example"),
        ({"$ref": "#/$defs/missing"}, r"\$ref.*missing"),
        ({"type": "text"}, "text"),
        ({"type": "string", "required": 3}, "required cannot be 3"),
        ({"maxLength": -1}, "maxLength"),
        ({"properties": {"a": "string"}}, "where a schema must"),
        ([], "not a JSON object"),
        ({"const": float("nan")}, "not JSON"),
        ({"enum": [{1}]}, "not JSON"),
        ({"const": "\ud800"}, "not JSON"),
        (reduce(lambda inner, _: {"items": inner}, range(5000), {}), "nested over 32"),
        ({"const": reduce(lambda inner, _: [inner], range(5000), [])}, "nested over 32"),
        (chain(500), "nested over 100"),
        (record(**{f"a{i}": {} for i in range(50_000)}), "over 2,000 subschemas"),
        (record(**{f"a{i}": {} for i in range(501)}), "over 500 properties"),
        ({"pattern": r"\p{L}" * 5000}, "characters of patterns"),
        ({"allOf": [{"multipleOf": n} for n in (97, 101, 103)]}, "multipleOf"),
        ({"multipleOf": "2"}, "multipleOf cannot be"),
        ({"enum": list(range(10**6))}, "over 100,000 characters"),
        ({"allOf": [{"anyOf": [record(**{f"{i}{j}": {}}) for j in range(8)]} for i in range(12)]},
         "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_what_cannot_be_enforced_is_refused_quickly_and_by_name(families, schema, cause):
    began = time.process_time()
    with pytest.raises(RequestError, match=cause) as refusal:
        check_schema(schema)
    assert "\n" not in str(refusal.value)
    with pytest.raises(RequestError, match=cause):
        grammar_for(families["other"], [], ToolConfig(), schema)
    assert time.process_time() - began < 2


def test_annotations_and_names_that_look_like_keywords_are_no_obstacle():
    check_schema(record(uniqueItems={"uniqueItems": False, "description": "a" * 10**6}))
    check_schema(chain(40) | {"$schema": "http://json-schema.org/draft-07/schema#", "x-a": {1}})


def on_a_small_stack(function, *arguments):
    previous = threading.stack_size(1 << 20)  # the smallest that a common system gives
    try:
        with ThreadPoolExecutor() as pool:
            return pool.submit(function, *arguments).result()
    finally:
        threading.stack_size(previous)


@pytest.mark.parametrize("count", [29, 450])
def test_the_largest_schemas_compile_on_a_small_stack(families, count):
    """References that are met in one order here, and in the other in Gemma's sorted keys."""
    links = {f"p{i:03}": {"$ref": f"#/$defs/{i}"} for i in reversed(range(count))}
    tool = Tool("f", "", {"properties": links, "$defs": chain(count - 1)["$defs"]}, is_strict=True)
    assert not on_a_small_stack(start, families["gemma"], offering(tool)).is_complete


@pytest.mark.parametrize("kind", ["objects", "arrays"])
def test_the_deepest_schemas_compile_on_a_small_stack(families, kind):
    def link(number):
        last = {"$ref": f"#/$defs/{number + 1}"}
        if kind == "arrays":
            return reduce(lambda x, _: {"type": ["array", "null"], "items": x}, range(31), last)
        others = {f"p{i}": True for i in range(37)}
        return {"type": ["object", "null"], "properties": {"a": last, **others}}

    count = 3 if kind == "arrays" else 49
    links = {str(i): link(i) for i in range(count)} | {str(count): {"$ref": "#/$defs/0"}}
    on_a_small_stack(check_schema, {"$ref": "#/$defs/0", "$defs": links})
    tool = Tool("f", "", record(a={"$ref": "#/$defs/1"}) | {"$defs": links}, is_strict=True)
    call = "<|tool_call>call:f{a:null}<tool_call|>"
    assert on_a_small_stack(allows, families["gemma"], call, offering(tool))


@pytest.mark.parametrize(("spell", "written"), [(str, '<|"|>10000<|"|>'), (int, "10000")])
def test_gemma_can_pick_from_an_enum_as_long_as_json_can(families, spell, written):
    tool = Tool("f", "", record(a={"enum": list(map(spell, range(10_001)))}), is_strict=True)
    call = f"<|tool_call>call:f{{a:{written}}}<tool_call|>"
    assert allows(families["gemma"], call, offering(tool))


def test_an_answer_is_complete_when_only_a_stop_can_follow(families):
    gemma = families["gemma"]
    constraint = start(gemma, schema={"type": "array"})
    for token in encode(gemma, "[1]"):
        assert not constraint.is_complete
        constraint.accept(token)
    assert constraint.is_complete
    assert allowed_ids(constraint, gemma.size) == gemma.stop_ids


def test_a_model_may_have_no_stop_token(families, monkeypatch):
    other = families["other"]
    monkeypatch.setattr(other, "stop_ids", frozenset())
    constraint = start(other, schema={"const": 1})
    constraint.accept(*encode(other, "1"))
    assert constraint.is_complete


@pytest.mark.parametrize("spare", [-20, 1, 100])
def test_there_may_be_more_logits_than_tokens_or_fewer(families, spare):
    other = families["other"]
    width = other.size + spare
    every = allowed_ids(start(other, offering(WEATHER)), other.size)
    allowed = allowed_ids(start(other, offering(WEATHER), width=width), width)
    assert allowed == {token for token in every if token < width}


def test_a_forbidden_token_is_an_error(families):
    other = families["other"]
    with pytest.raises(RequestError, match="cannot be enforced"):
        start(other, schema=INTEGER).accept(*encode(other, "x"))


def test_the_trie_is_freed_without_the_collector(families):
    gc.disable()
    try:
        reference = weakref.ref(built_trie(families["other"], 300))
        assert reference() is None
    finally:
        gc.enable()


def test_openers_are_banned_only_if_no_tool_may_be_called(families):
    granite = families["granite"]
    assert banned_ids(granite, ToolConfig((WEATHER,))) == encode(granite, "<|tool_call|>")
    assert banned_ids(granite, offering(WEATHER)) == banned_ids(granite, ToolConfig()) == []
    assert banned_ids(families["other"], ToolConfig((WEATHER,))) == []
    for family, openers in {
        "deepseek-v4": "｜DSML｜",
        "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>",
        "gpt-oss": "",
    }.items():
        assert banned_ids(families[family], ToolConfig((WEATHER,))) == encode(
            families[family], openers
        )


def test_llguidance_is_not_imported_until_it_is_needed():
    code = "import sys, ouzel.llm.output; sys.exit('llguidance' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("count", [1, 3, 700])
@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"temperature": 1000}, {"top_k": 2}, {"top_k": 200}, {"top_p": 0.5},
     {"min_p": 0.1}, {"repetition_penalty": 1.5, "presence_penalty": 1}],
    ids=str,
)  # fmt: skip
def test_a_forbidden_token_is_never_drawn(instruction_set, options, count):
    random = np.random.default_rng(0)
    sampler = make_sampler(range(99), **{"temperature": 1, "seed": 1} | options)
    for position in range(30):
        logits, allowed = np.full(4099, -np.inf, np.float32), random.choice(4099, count)
        logits[allowed] = random.normal(-20, 3, count)
        assert sampler.draw(logits, position) in allowed
