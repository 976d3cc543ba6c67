"""Checks JSON Schemas, and copies what they demand into a form that is safe to compile."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ouzel.chat.calls.shapes import (
    KEYWORDS,
    UNREACHABLE_COUNT,
    Schema,
    ValueShape,
    declared_types,
    demands_nothing,
    resolve,
)
from ouzel.chat.grammar.branches import Branches, CleanSchema
from ouzel.chat.grammar.compiler import Grammar
from ouzel.chat.grammar.effort import Effort, SchemaError, member_step
from ouzel.chat.grammar.json_rules import JsonWriter
from ouzel.errors import RequestError, quote

MAX_DEPTH = 32  # of schemas inside one another

_UNENFORCEABLE = frozenset({
    "if", "contains", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedItems",
    "unevaluatedProperties", "$dynamicRef", "$recursiveRef",
})  # fmt: skip
_MAPS = ("properties", "patternProperties")
# The keywords that hold subschemas, and what each adds to the path of a field.
_LISTS = {"anyOf": "", "oneOf": "", "allOf": "", "prefixItems": "[]", "items": "[]"}
_SINGLES = {
    "items": "[]", "additionalItems": "[]", "additionalProperties": ".*", "propertyNames": "",
    "not": "",
}  # fmt: skip
_TYPES = sorted(declared_types({}))
_LONGEST_PATH = 200  # characters in a message


@contextmanager
def enforcing(subject: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as cause:
        path = cause.path if len(cause.path) < _LONGEST_PATH else f"…{cause.path[-_LONGEST_PATH:]}"
        message = f"{subject} cannot be enforced: {path and f'at ${path}, '}{cause}; {cause.remedy}"
        raise RequestError(message) from None


def check_schema(schema: Schema) -> None:
    """Raise RequestError unless answers can be made to follow this schema."""
    with enforcing("the schema"):
        Schemas().add(schema)


class Schemas:
    """The schemas of one grammar. They share one table of all that their references point to."""

    def __init__(self) -> None:
        self.effort = Effort()
        self.definitions: dict[str, CleanSchema] = {}
        self._references: dict[tuple[int, int], str] = {}  # by the identities of root and target
        self.branches = Branches(self.definitions, self.effort)

    def add(self, schema: Schema) -> CleanSchema:
        """A cleaned copy of a schema. Raises SchemaError unless it can be enforced."""
        if not isinstance(schema, Mapping):
            raise SchemaError(f"it is {quote(schema)}, not a JSON object")
        clean = self._clean(schema, schema, 0)
        grammar = Grammar(f"start: {self.as_json(clean)}", self.effort)
        if problem := grammar.find_problem_at_start():
            raise SchemaError(problem)
        return clean

    def as_json(self, schema: CleanSchema) -> str:
        """The Lark expression for JSON that follows a schema."""
        writer = JsonWriter(self.branches)
        return writer.grammar(writer.add(schema))

    def _clean(self, schema: object, root: Schema, depth: int) -> CleanSchema:
        self.effort.add_schema()
        if depth > MAX_DEPTH:
            raise SchemaError(f"it is nested over {MAX_DEPTH} deep")
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, Mapping):
            raise SchemaError(f"{quote(schema)} stands where a schema must")
        clean: dict[str, Any] = {}
        for keyword, value in schema.items():
            if keyword in _UNENFORCEABLE:
                raise SchemaError(f"the keyword {keyword} is not supported")
            if keyword == "$ref":
                clean[keyword] = self._define(value, root)
            elif keyword in KEYWORDS and not demands_nothing(keyword, value):
                clean[keyword] = self._clean_value(keyword, value, root, depth + 1)
        if isinstance(clean.get("items"), list):  # as drafts before 2020 write a tuple
            clean["prefixItems"] = clean["items"]
            clean["items"] = clean.get("additionalItems", True)
        clean.pop("additionalItems", None)
        if tag := _optional_tag(schema, root):
            clean["required"] = [*clean.get("required", []), self._copy(tag)]
        self.effort.add_keywords(clean)
        return _without_not(clean)

    def _clean_value(self, keyword: str, value: Any, root: Schema, depth: int) -> Any:
        def inner(schema: object, step: str) -> CleanSchema:
            with self.effort.inside(step):
                return self._clean(schema, root, depth)

        if keyword in _MAPS and isinstance(value, Mapping):
            if not all(isinstance(key, str) for key in value):
                raise SchemaError(f"the names in {keyword} are not all strings")
            return {self._copy(k): inner(v, member_step(k)) for k, v in value.items()}
        if keyword in _LISTS and isinstance(value, list):
            return [inner(item, _LISTS[keyword]) for item in value]
        if keyword in _SINGLES:
            return inner(value, _SINGLES[keyword])
        if not _is_well_formed(keyword, value):
            raise SchemaError(f"{keyword} cannot be {quote(value)}")
        return self._copy(value, depth)

    def _copy(self, value: object, depth: int = 0) -> Any:
        """Plain data, such as the values of an enum."""
        self.effort.add_value(value)
        if depth > MAX_DEPTH + 2:
            raise SchemaError(f"it is nested over {MAX_DEPTH} deep")
        if isinstance(value, list):
            return [self._copy(item, depth + 1) for item in value]
        if isinstance(value, Mapping):
            return {self._copy(k): self._copy(v, depth + 1) for k, v in value.items()}
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError):
            raise SchemaError(f"it holds a {type(value).__name__} that is not JSON") from None
        return value

    def _define(self, written: object, root: Schema) -> str:
        if (target := resolve(root, written)) is None:
            raise SchemaError(f"the $ref {quote(written)} is no path inside it; none is fetched")
        key = id(root), id(target)
        if key not in self._references:
            reference = self._references[key] = f"#/$defs/{len(self._references)}"
            with self.effort.inside(""):
                self.definitions[reference] = self._clean(target, root, 0)
        return self._references[key]


def _optional_tag(schema: Schema, root: Schema) -> str | None:
    """The property that a `discriminator` reads, unless every choice requires it already.

    Pydantic leaves a tag with a default out of `required`, but cannot read the union without it.
    """
    match schema.get("discriminator"):
        case {"propertyName": str(tag)}:
            for branch in ValueShape(root, [schema]).branches:
                if not isinstance(required := branch.get("required"), list) or tag not in required:
                    return tag
    return None


def _without_not(schema: dict[str, Any]) -> CleanSchema:
    """The same schema, with its `not` said in other keywords."""
    opposite: CleanSchema
    match negated := schema.pop("not", False):
        case False:
            return schema
        case _ if negated in (True, {}):
            return False
        case {"required": [name]} if len(negated) == 1:
            opposite = {"type": "object", "properties": {name: False}}
        case {"type": _} if len(negated) == 1:
            types = [name for name in _TYPES if name not in declared_types(negated)]
            if "number" in types and "integer" not in types:
                raise SchemaError("its not leaves only the numbers that are no integers")
            opposite = bool(types) and {"type": types}
        case _:
            raise SchemaError("a not may hold only a type, one required name, or nothing")
    return schema | {"allOf": [*schema.get("allOf", []), opposite]}


def _is_well_formed(keyword: str, value: object) -> bool:
    """Bounds and formats are checked where they apply."""
    match keyword:
        case "type":
            names = value if isinstance(value, list) and value else [value]
            return all(name in _TYPES for name in names)
        case "enum":
            return isinstance(value, list)
        case "required":
            return isinstance(value, list) and all(isinstance(name, str) for name in value)
        case (
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        ):
            return type(value) is int and 0 <= value < UNREACHABLE_COUNT
        case "multipleOf":
            return isinstance(value, int | float) and value is not True and 0 < value < 2**32
        case "pattern":
            return isinstance(value, str)
    return keyword not in (*_MAPS, *_LISTS)
