import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.conversation.schemas import simplified

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
DEFINITIONS = {"a/b": INTEGER | {"description": "Inner."}, "loop": {"$ref": "#/$defs/loop"}}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (record("a", a=STRING | {"enum": ["x"], "format": "uri"}),) * 2,
        (True, STRING),
        ({"type": ["null", "integer"]}, INTEGER | {"nullable": True}),
        ({"anyOf": [INTEGER, STRING]}, INTEGER | {"description": "May also be: string."}),
        ({"oneOf": [{"const": "a"}, {"enum": ["b", "a"]}]}, STRING | {"enum": ["a", "b"]}),
        ({"anyOf": [{"const": "a"}, STRING]}, STRING),
        ({"enum": [1, None]}, INTEGER | {"enum": [1]}),
        ({"items": INTEGER}, {"type": "array", "items": INTEGER}),
        ({"type": "object"}, {"type": "object", "properties": {}}),
        (
            {"anyOf": [record("a", "b", a=STRING, b=STRING), record("a", a=STRING, c=INTEGER)]},
            record("a", a=STRING, b=STRING, c=INTEGER),
        ),
        (
            {"allOf": [record("a", a=STRING), record("b", b=INTEGER)]},
            record("a", "b", a=STRING, b=INTEGER),
        ),
        (
            {"$ref": "#/$defs/a~1b", "description": "Outer."},
            INTEGER | {"description": "Outer. Inner."},
        ),
        ({"$ref": "#/$defs/loop"}, STRING),
        ({"$ref": "other.json#/$defs/a~1b"}, STRING),
    ],
)
def test_every_value_gets_one_type(schema, expected):
    root = {"properties": {"x": schema}, "$defs": DEFINITIONS}
    assert simplified(root) == {"type": "object", "properties": {"x": expected}}


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
def test_references_that_double_at_every_step_stay_small(keyword):
    def step(index):
        uses = {name: {"$ref": f"#/$defs/{index + 1}"} for name in "ab"}
        return {keyword: uses if keyword == "properties" else list(uses.values())}

    root = {"$ref": "#/$defs/0", "$defs": {str(index): step(index) for index in range(100)}}
    assert len(json.dumps(simplified(root))) < 100_000


KEYS = st.sampled_from(
    "type description properties required items prefixItems enum const anyOf allOf $ref".split()  # noqa: SIM905
)
LEAVES = st.sampled_from([None, True, 1, "object", "array", "null", "#", "#/items", "#/anyOf/0"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(root=st.dictionaries(KEYS, VALUES, min_size=1))
def test_any_json_gives_a_simple_schema(root):
    def check(schema):
        assert isinstance(schema["type"], str)
        assert isinstance(schema.get("description", ""), str)
        assert isinstance(schema.get("required", []), list)
        for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
            check(inner)

    check(simplified(root))
