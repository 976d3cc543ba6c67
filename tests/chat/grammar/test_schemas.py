"""The schemas that libraries write: what a grammar allows, `jsonschema` and pydantic accept."""

import datetime
import enum
import json
import random
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from itertools import permutations
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from ouzel.chat.grammar.schemas import check_schema
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.errors import RequestError
from tests.chat.calling import (
    INTEGER,
    STRING,
    Families,
    Walker,
    built_trie,
    encode,
    grammar_for,
    record,
    slow_but,
)
from tests.chat.outputs import write_calls

NUMBER = {"type": "number"}


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog", "puppy"] = "dog"  # so it is not required


class Fish(BaseModel):
    kind: Literal["fish"] = "fish"


class Colour(enum.Enum):
    RED, GREEN, BLUE = "red", "green", "blue"


class Tree(BaseModel):
    children: list["Tree"] = []


def bounded(kind, **bounds):
    return Annotated[kind, Field(**bounds)]


# Each type, with values that must be allowed and values that must not.
PYDANTIC = {
    "union": (
        bounded(Cat | Dog | Fish, discriminator="kind"),
        [{"kind": "cat", "lives": 9}, {"kind": "puppy"}, {"kind": "fish"}],
        [{}, {"kind": "cat"}],
    ),
    "path": (Path, ["C:\\a b/é.txt"], [1]),
    "bytes": (bytes, ["abc"], [1]),
    "secret": (pydantic.SecretStr, ["abc"], [1]),
    "literal keys": (dict[Literal["a", "b"], int], [{}, {"b": 1}, {"a": 1, "b": 2}], [{"c": 1}]),
    "enum keys": (dict[Colour, bool], [{"blue": True}], [{"pink": True}]),
    "uuid keys": (dict[uuid.UUID, int], [{str(uuid.UUID(int=7)): 1}], [{"a": 1}]),
    "enum set": (
        set[Colour],
        [[], *map(list, permutations(["red", "green", "blue"]))],
        [["red", "red"], ["red", "blue", "red"]],
    ),
    "small set": (
        bounded(set[bounded(int, ge=1, le=7)], min_length=2, max_length=3),
        [[7, 1], [2, 3, 1]],
        [[1], [1, 1], [1, 2, 3, 4]],
    ),
    "largest set": (set[bounded(int, ge=1, le=63)], [list(range(63, 0, -1))], [[63, 1, 63]]),
    "int64": (bounded(int, ge=-(2**63), le=2**63), [-(2**63), 2**63], [2**63 + 1]),
    "uint64": (bounded(int, ge=0, lt=2**64), [0, 2**64 - 1], [-1, 2**64]),
    "float64": (
        bounded(float, ge=-sys.float_info.max, le=sys.float_info.max),
        [0.1, -sys.float_info.max, 5e-324],
        ["1"],
    ),
    "positive": (pydantic.PositiveFloat, [6.022e23, 1e-07, 3], [0, 0.0, -1e-07]),
    "date": (datetime.date, ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29"]),
    "moment": (datetime.datetime, ["2024-12-31T23:59:59.5Z"], ["2024-12-31T23:59:60Z"]),
    "uuid4": (pydantic.UUID4, [str(uuid.UUID(int=7, version=4))], [str(uuid.UUID(int=7))]),
    "address": (pydantic.IPvAnyAddress, ["192.0.2.1", "::1"], ["a"]),
    "tuple": (tuple[int, str], [[1, "a"]], [[1], [1, "a", 2]]),
    "tree": (Tree, [{"children": [{}, {"children": []}]}], [{"children": [1]}]),
}


def closed(**properties):
    return record(**properties) | {"additionalProperties": False}


# In the forms that zod, zod-to-json-schema and OpenAPI generators use.
OTHERS = {
    "record": ({"type": "object", "propertyNames": STRING, "additionalProperties": NUMBER},
               [{"a": 1.5}], [{"a": "b"}]),
    "whole record": (
        {"type": "object", "propertyNames": STRING | {"enum": ["a", "b"]},
         "additionalProperties": NUMBER, "required": ["a", "b"]},
        [{"a": 1, "b": 2}], [{"a": 1}, {"a": 1, "b": 2, "c": 3}]),
    "named and others": (
        {"type": "object", "properties": {"ab": INTEGER, "AB": INTEGER},
         "propertyNames": {"pattern": "^[a-z]+$"}, "additionalProperties": STRING},
        [{"ab": 1, "c": "d"}], [{"ab": "c"}, {"AB": 1}, {"C": "d"}]),
    "pattern keys": (TypeAdapter(dict[bounded(str, pattern="^a", max_length=3), int]).json_schema(),
                     [{"ab": 1}], [{"abcd": 1}, {"ab": "c"}]),
    "optional": ({"anyOf": [{"not": {}}, STRING]}, ["a"], [1, None]),
    "never": ({"type": "object", "properties": {"a": {"not": {}}}}, [{}], [{"a": 1}]),
    "not null": ({"not": {"type": "null"}}, [1, "a"], [None]),
    "numeric tags": ({"oneOf": [closed(k=NUMBER | {"const": k}) for k in (1, 2)]},
                     [{"k": 2}], [{"k": 3}]),
    "apart": ({"oneOf": [INTEGER | {"maximum": 0}, INTEGER | {"minimum": 5}]}, [0, 5], [1]),
    "own format": (STRING | {"format": "starts_with", "pattern": "^a\\/.*"}, ["a/b"], ["b"]),
    "old tuple": ({"type": "array", "items": [STRING], "additionalItems": False}, [["a"]], [[1]]),
    "infinite": (NUMBER | json.loads('{"minimum": -1.8e308, "maximum": 1.8e308}'), [1e308], ["1"]),
    "vast integer": (INTEGER | {"minimum": -1.7e308, "maximum": 1.7e308}, [2**64], [0.5]),
    "vast multiple": (INTEGER | {"multipleOf": 5, "maximum": 2**63}, [-5, 10**18], [4]),
    "vast lengths": ({"maxLength": 2**53, "maxItems": 2**31 - 1}, ["a", [1]], []),
    "vast string": (STRING | {"maxLength": 2**53}, ["a"], [1]),
    "large constant": ({"enum": [2**63 + 1]}, [2**63 + 1], [2**63]),
    "some of them": (
        {"type": "object", "properties": dict.fromkeys("abcd", INTEGER), "minProperties": 2,
         "maxProperties": 3, "additionalProperties": False},
        [{"a": 1, "d": 1}, dict.fromkeys("bcd", 1)], [{"c": 1}, dict.fromkeys("abcd", 1)]),
}  # fmt: skip


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return Families(tmp_path_factory)


class Enforced:
    def __init__(self, tokenizer, schema=None, parameters=None):
        tools = (Tool("f", "", parameters),) if parameters else ()
        self.tool_config = ToolConfig(tools, tools, is_required=bool(tools), is_parallel=False)
        self.grammar = grammar_for(tokenizer, [], self.tool_config, schema)
        self._tokenizer, self._trie = tokenizer, built_trie(tokenizer, tokenizer.size)
        self.walker = Walker(tokenizer, self._trie)

    def allows(self, text):
        constraint = self._trie.constrain(self.grammar)
        for token in [*encode(self._tokenizer, text), min(self._tokenizer.stop_ids)]:
            constraint.restrict(logits := np.ones(self._tokenizer.size, np.float32))
            if logits[token] < 0:
                return False
            constraint.accept(token)
        return True

    def answers(self, count):
        walks = [self.walker.walk(self.grammar, seed) for seed in range(count)]
        assert sum(map(bool, walks)) > count / 2
        return [self._tokenizer.decode(ids) for ids in walks if ids]


def check(enforced, schema, valid, invalid):
    assert [value for value in valid if not enforced.allows(json.dumps(value))] == []
    assert [value for value in invalid if enforced.allows(json.dumps(value))] == []
    draft = jsonschema.Draft7Validator if "additionalItems" in schema else None
    for text in (answers := enforced.answers(6)):
        jsonschema.validate(json.loads(text), schema, draft)
    return answers


@pytest.mark.parametrize("name", PYDANTIC)
def test_pydantics_types_are_enforced(families, name):
    kind, valid, invalid = PYDANTIC[name]
    schema = (adapter := TypeAdapter(kind)).json_schema()
    for text in check(Enforced(families["other"], schema), schema, valid, invalid):
        adapter.validate_json(text)


@pytest.mark.parametrize("name", OTHERS)
def test_other_libraries_schemas_are_enforced(families, name):
    check(Enforced(families["other"], OTHERS[name][0]), *OTHERS[name])


@pytest.mark.parametrize("family", slow_but("gemma", "qwen"))
@pytest.mark.parametrize(
    ("first", "second", "other"),
    [
        ("union", "path", "not null"),
        ("literal keys", "enum set", "optional"),
        ("int64", "positive", "vast string"),
    ],
)
def test_they_are_enforced_in_every_familys_calls(families, family, first, second, other):
    model = pydantic.create_model("Arguments", a=PYDANTIC[first][0], b=PYDANTIC[second][0])
    schema = model.model_json_schema()
    schema["properties"]["c"] = OTHERS[other][0]
    schema["required"].append("c")
    enforced = Enforced(families[family], parameters=schema)
    # In DSML most random walks never find the end of a bare string.
    assert enforced.walker.check_calls(enforced.grammar, enforced.tool_config, range(24)) > 4


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (TypeAdapter(set[str]).json_schema(), "uniqueItems"),
        ({"type": "string", "pattern": "^(?!-)"}, "look-ahead"),
        ({"type": "string", "pattern": "("}, "pattern"),
        ({"type": "string", "format": "color"}, "color"),
        ({"oneOf": [INTEGER, NUMBER]}, "overlap"),
        ({"not": {"pattern": "a"}}, "a not"),
        ({"if": {}}, "keyword if"),
        ({"type": "text"}, "text"),
        ({"type": "integer", "minimum": "3"}, "minimum"),
        ({"type": "number", "multipleOf": 3e-9}, "multipleOf"),
        ({"type": "integer", "minimum": 1e300}, "bounds"),
        ({"type": "object", "minProperties": 2}, "minProperties"),  # a key could be repeated
        ({"type": "object", "patternProperties": {"^a": {}, "b$": {}}}, "disjoint"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"type": "number", "minimum": 3, "maximum": 2}, "unsatisfiable"),
        ({"type": "string", "pattern": "^ab$", "maxLength": 1}, "unsatisfiable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_the_fields_path(schema, cause):
    pets = {"type": "array", "items": {"$ref": "#/$defs/pet"}, "minItems": 1}
    whole = record(a=STRING, pets=pets) | {"$defs": {"pet": record(**{"its tags": schema})}}
    with pytest.raises(RequestError, match=rf"at \$\.pets\[\]\['its tags'\], .*{cause}"):
        check_schema(whole)


def test_a_large_tagged_union_is_enforced(families):
    choices = [record(a=STRING, kind={"const": n}) for n in range(200)]
    assert Enforced(families["other"], {"oneOf": choices}).allows('{"a": "b", "kind": 199}')


RUNNING_ON = ["1" * 50, "0." + "3" * 50, "0.5" + "0" * 50, "1e" + "0" * 50, "1e-" + "9" * 50]


@pytest.mark.parametrize(
    "schema",
    [
        {}, NUMBER, {"type": ["number", "string"]}, {"minimum": 0}, NUMBER | {"maximum": 1},
        NUMBER | {"multipleOf": 0.5}, NUMBER | {"multipleOf": 1}, {"allOf": [INTEGER, {}]},
        {"type": "array"}, {"type": "object"}, {"patternProperties": {"a": NUMBER}},
    ],
    ids=json.dumps,
)  # fmt: skip
def test_no_number_runs_on(families, schema):
    enforced = Enforced(families["other"], schema)
    places = [place for place in ("%s", "[[%s]]", '{"a": %s}') if enforced.allows(place % 1)]
    assert places
    assert not any(enforced.allows(place % text) for place in places for text in RUNNING_ON)
    assert not any(enforced.allows(place % "9e308") for place in places)  # which is infinity


@pytest.mark.parametrize(
    ("family", "style"),
    [
        ("qwen3", "qwen-json"), ("qwen", "qwen"), ("glm", "glm"), ("deepseek-v3", "deepseek-v3"),
        ("deepseek-v4", "dsml"), ("kimi", "kimi"), ("gpt-oss", "harmony"),
        ("gemma", "<|tool_call>call:f{n:12.5}<tool_call|>"),
        ("granite", '<|tool_call|>[{"name": "f", "arguments": {"n": 12.5}}]'),
    ],
    ids=lambda name: name[:12],
)  # fmt: skip
def test_no_number_runs_on_in_a_call(families, family, style):
    enforced = Enforced(families[family], parameters=record(n=NUMBER))
    call = style if "12.5" in style else write_calls(style, "f", [{"n": 12.5}], "")
    assert enforced.allows(call)
    assert not any(enforced.allows(call.replace("12.5", text)) for text in RUNNING_ON)


@pytest.mark.parametrize("seed", range(12))
def test_a_number_is_allowed_exactly_if_it_is_within_its_bounds(families, seed):
    chance = random.Random(seed)

    def draw():
        return round(chance.uniform(-9, 9), chance.choice([0, 1, 2, 15])) * 10.0 ** chance.choice(
            [0, 0, 0, 2, -7, 12, 30, -200, 200]
        )

    low, high = sorted([draw(), draw()])
    keywords = (
        chance.choice([name, f"exclusive{name.title()}"]) for name in ("minimum", "maximum")
    )
    schema = NUMBER | dict(zip(keywords, (low, high), strict=True))
    enforced, validator = Enforced(families["other"], schema), jsonschema.Draft7Validator(schema)
    edges = [float(np.nextafter(b, to)) for b in (low, high) for to in (-np.inf, b, np.inf)]
    for number in [*edges, 0, 0.0, (low + high) / 2, *(draw() for _ in range(20))]:
        assert enforced.allows(json.dumps(number)) == validator.is_valid(number), (schema, number)
    for text in enforced.answers(8):
        validator.validate(json.loads(text))


def test_a_multiple_keeps_within_exclusive_bounds(families):
    schema = NUMBER | {"multipleOf": 0.05, "exclusiveMinimum": 0, "exclusiveMaximum": 0.25}
    enforced = Enforced(families["other"], schema)
    texts = [str(Decimal(n) / 100) for n in range(-5, 31)]
    assert list(filter(enforced.allows, texts)) == ["0.05", "0.1", "0.15", "0.2"]
    assert {Fraction(text) * 20 for text in enforced.answers(8)} <= {1, 2, 3, 4}


def test_a_multiple_of_a_power_of_ten_limits_the_decimal_places(families):
    enforced = Enforced(families["other"], NUMBER | {"multipleOf": 1e-12, "exclusiveMinimum": 0})
    texts = ["0", "0.000000000001", "0.0000000000011", "12.50", "1e-13"]
    assert list(filter(enforced.allows, texts)) == ["0.000000000001", "12.50"]


def test_a_string_may_use_every_escape_of_json(families):
    enforced = Enforced(families["other"], STRING | {"maxLength": 3})
    assert enforced.allows(r'"\u00e9\/\ud83e\udda6"')
    assert not enforced.allows(r'"\ud83e"')


def test_an_escape_does_not_get_a_key_past_its_schema(families):
    enforced = Enforced(families["other"], record(a=INTEGER))
    assert enforced.allows('{"a": 1, "b": "c"}')
    assert not enforced.allows(r'{"a": 1, "\u0061": "c"}')


@pytest.mark.parametrize(
    "pattern", ["(^ab$)|(^c$)", "(?i)^ab", "(?:^a|c$)", "((^a)|b$)", "(a)(b)", "^(a|c)$", "(b)+"]
)
def test_a_keys_pattern_may_have_anchors_in_groups_and_flags(families, pattern):
    schema = {"patternProperties": {pattern: INTEGER}, "additionalProperties": STRING}
    enforced, validator = Enforced(families["other"], schema), jsonschema.Draft7Validator(schema)
    for key in ("a", "ab", "AB", "abc", "cab", "c", "cx"):
        for value in ({key: 1}, {key: "x"}):
            assert enforced.allows(json.dumps(value)) == validator.is_valid(value), value
