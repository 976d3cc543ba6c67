"""Mends JSON lines that pandas or Arrow exported from a table with missing values.

Every object there gets the keys of all its neighbours, as nulls, and a column of integers or
booleans that has a gap becomes one of floats.
"""

from typing import Any

from ouzel.protocols import Body
from ouzel.protocols.encoding import Json

_SCHEMAS = ("schema", "parameters")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_INSTANCES = ("const", "default", "enum", "examples")  # in a schema: data, where null is a value
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")


def without_gaps(document: Json, shape: type[Body]) -> Json:
    mended = {name: whole(value) for name, value in _without_nulls(document).items() if value != ""}
    for name, field in shape.model_fields.items():
        if field.annotation in (bool, bool | None) and mended.get(name) in (0, 1):
            mended[name] = bool(mended[name])
    return mended


def whole(value: Any) -> Any:
    """Turn a float such as 100.0 into an integer, and leave other values alone."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_nulls(value: Any, key: str = "") -> Any:
    if key in _SCHEMAS:
        return _schema(value)
    if isinstance(value, list):
        return [whole(item) if key == "prompt" else _without_nulls(item) for item in value]
    if isinstance(value, dict) and key != "arguments":  # a call's arguments are data
        return {name: _without_nulls(one, name) for name, one in value.items() if one is not None}
    return value


def _schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_schema, schema))
    if not isinstance(schema, dict):
        return schema
    mended = {}
    for key, value in schema.items():
        if value is None and not _may_be_null(key, schema):
            continue
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            value = {name: _schema(one) for name, one in value.items() if one is not None}
        elif key not in _INSTANCES:
            value = whole(value) if key in _COUNTS else _schema(value)
        mended[key] = value
    return mended


def _may_be_null(key: str, schema: Json) -> bool:
    return key == "default" or (key == "const" and "null" in str(schema.get("type") or "null"))
