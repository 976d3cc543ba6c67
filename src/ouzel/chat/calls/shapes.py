"""What a JSON Schema says about the type of a value. No schema is refused here, however odd."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

Schema = Mapping[str, Any]

COMBINATORS = frozenset({"$ref", "anyOf", "oneOf", "allOf"})
KEYWORDS_BY_TYPE = {
    "string": frozenset({"minLength", "maxLength", "pattern", "format"}),
    "number": frozenset({
        "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    }),
    "array": frozenset({
        "items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems",
    }),
    "object": frozenset({
        "properties", "required", "additionalProperties", "patternProperties",
        "minProperties", "maxProperties", "propertyNames",
    }),
}  # fmt: skip
KEYWORDS = COMBINATORS.union({"type", "enum", "const", "not"}, *KEYWORDS_BY_TYPE.values())
UNREACHABLE_COUNT = 10**9  # of characters, items or properties: no context holds so many

_FREE_FORMATS = ("path", "file-path", "directory-path", "binary", "password", "unknown")  # any text
_TYPES = {
    str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null",
    list: "array", dict: "object",
}  # fmt: skip
_TELLING = {"type", "enum", "const", "properties", "items"}


class ValueShape:
    """The alternatives that a value may follow, with references and unions opened.

    They allow all that the schema does, and if `is_exact`, nothing more.
    """

    def __init__(self, root: Schema, schemas: Iterable[object]) -> None:
        self._root = root
        self.branches: list[Schema] = []
        self.is_exact = True
        pending, seen = list(schemas), set()
        while pending:
            schema = pending.pop()
            if schema is not False and id(schema) not in seen:
                seen.add(id(schema))
                pending += self._open(schema if isinstance(schema, Mapping) else {})
        self.types = frozenset[str]().union(*map(types_of, self.branches))

    @property
    def is_free(self) -> bool:
        """Whether it allows any value."""
        return self.is_exact and any(KEYWORDS.isdisjoint(branch) for branch in self.branches)

    def member(self, key: str) -> "ValueShape":
        objects = (branch for branch in self.branches if "object" in types_of(branch))
        return ValueShape(self._root, [_member(branch, key) for branch in objects] or [True])

    def item(self) -> "ValueShape":
        """The shape of an item at any place in a list."""
        schemas = []
        for branch in self.branches:
            if "array" in types_of(branch):
                schemas += [*_list(branch.get("prefixItems")), branch.get("items")]
        return ValueShape(self._root, schemas or [True])

    def names(self) -> list[str]:
        named = (branch.get("properties") for branch in self.branches)
        return [key for keys in named if isinstance(keys, Mapping) for key in keys]

    def _open(self, schema: Schema) -> list[object]:
        """Keep a schema as a branch, or return those that it stands for."""
        if "not" in schema:
            if _is_free(schema["not"]):
                return []
            self.is_exact = False
        schema = {key: value for key, value in schema.items() if not demands_nothing(key, value)}
        keywords = KEYWORDS & schema.keys()
        if not keywords & COMBINATORS or keywords & _TELLING:
            self.is_exact &= not keywords & COMBINATORS
            self.branches.append(schema)
            return []
        every = _list(schema.get("allOf"))
        self.is_exact &= len(keywords) == 1 and len(every) <= 1
        if "$ref" in schema:
            return [resolve(self._root, schema["$ref"])]
        return _list(schema.get("anyOf")) or _list(schema.get("oneOf")) or every[:1] or [True]


def resolve(root: Schema, reference: object) -> object:
    """What a reference such as "#/$defs/a" points to, or None."""
    if isinstance(reference, str) and reference.partition("/")[0] == "#":
        target: Any = root
        with suppress(LookupError, TypeError, ValueError):
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
            return target
    return None


def demands_nothing(keyword: str, value: object) -> bool:
    """Whether a schema means the same without this keyword."""
    match keyword:
        case "maxLength" | "maxItems" | "maxProperties":
            return isinstance(value, int | float) and value >= UNREACHABLE_COUNT
        case "maximum" | "exclusiveMaximum":
            return value == math.inf  # as 1.8e308 is read
        case "minimum" | "exclusiveMinimum":
            return value == -math.inf
        case "format":
            return value in _FREE_FORMATS
        case "propertyNames":
            return value in (True, {}, {"type": "string"})
    return keyword == "uniqueItems" and not value


def types_of(schema: Schema) -> set[str]:
    """The types that a schema's `type`, `enum` and `const` allow. Numbers include integers."""
    if values := listed_values(schema):
        return {type_of(value) for value in values}
    return declared_types(schema)


def type_of(value: object) -> str:
    return _TYPES.get(type(value), "object")


def listed_values(schema: Schema) -> list[Any] | None:
    """The values of `const` or `enum` that have the declared type. None without either keyword."""
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if not isinstance(values, list):
        return None
    types = declared_types(schema)
    return [value for value in values if type_of(value) in types]


def declared_types(schema: Schema) -> set[str]:
    """The types that a schema's `type` allows."""
    names = _list(schema.get("type")) or [schema.get("type")]
    types = {name for name in _TYPES.values() if name in names} or set(_TYPES.values())
    return types | {"integer"} if "number" in types else types


def _is_free(schema: object) -> bool:
    return schema is True or (isinstance(schema, Mapping) and KEYWORDS.isdisjoint(schema))


def _member(schema: Schema, key: str) -> object:
    properties = schema.get("properties")
    if isinstance(properties, Mapping) and key in properties:
        return properties[key]
    return "patternProperties" in schema or schema.get("additionalProperties")


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []
