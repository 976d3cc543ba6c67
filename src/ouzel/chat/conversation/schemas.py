"""Simplifies a tool's JSON Schema for templates that know only one `type` for each value.

The copy is only shown. Calls are parsed and enforced by the original.
"""

import json
from collections.abc import Mapping
from typing import Any

from ouzel.chat.calls.shapes import resolve
from ouzel.tokenizer.special_tokens import WEDGE

SimpleSchema = dict[str, Any]

_MAX_DEPTH = 24  # of properties, items, alternatives and references
_SPARE_CHARACTERS = 16 << 10  # that references may add to a schema, beyond twice its size
# Gemma's templates skip a property with one of these names, unless a `WEDGE` disguises it.
_KEYWORDS = ("description", "type", "properties", "required", "nullable")
_REWRITTEN = ("$ref", "const", "description", "enum", "items", "properties", "required", "type")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def simplified(parameters: Mapping[str, Any]) -> SimpleSchema:
    if not parameters:
        return {}
    return _Simplifier(parameters).simplify(parameters, ("#",)) | {"type": "object"}


def with_descriptions(schema: SimpleSchema) -> SimpleSchema:
    """A simplified schema, in which every value has a description, if only an empty one."""
    inner = {"items": with_descriptions(schema["items"])} if "items" in schema else {}
    if properties := schema.get("properties"):
        inner["properties"] = {name: with_descriptions(one) for name, one in properties.items()}
    return {"description": "", **schema, **inner}


class _Simplifier:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        # Definitions that each use the next one twice would grow exponentially.
        self._spare_characters = _SPARE_CHARACTERS + 2 * len(json.dumps(root))

    def simplify(self, schema: object, trail: tuple[str, ...]) -> SimpleSchema:
        """A schema with one `type`. `trail` has the $ref, or "", of each level above it."""
        found = self._gather(schema, trail)
        kind = found.setdefault("type", _implied_type(found))
        if kind == "object":
            found.setdefault("properties", {})
        if "enum" in found and not isinstance(found.get("default", ""), str):
            found["default"] = json.dumps(found["default"])  # gpt-oss's template adds it to text
        return found

    def _gather(self, schema: object, trail: tuple[str, ...]) -> SimpleSchema:
        """A schema with its references and unions merged in. It may still lack a type."""
        if not isinstance(schema, Mapping):
            return {}
        if len(trail) > _MAX_DEPTH:
            return _type_only(schema)
        below = (*trail, "")
        options = _listed(schema.get("anyOf")) + _listed(schema.get("oneOf"))
        return _all_of(
            [
                self._follow(schema.get("$ref"), trail),
                *(self._gather(part, below) for part in _listed(schema.get("allOf"))),
                _any_of([self.simplify(option, below) for option in options]),
                self._own(schema, below),
            ]
        )

    def _own(self, schema: Mapping[str, Any], below: tuple[str, ...]) -> SimpleSchema:
        # Bounds, formats and defaults do no harm, and are shown in some places.
        plain = {key: value for key, value in schema.items() if type(value) in _TYPES}
        own = {str(key): value for key, value in plain.items() if key not in _REWRITTEN}
        own |= _type_only(schema)
        if isinstance(description := schema.get("description"), str):
            own["description"] = _sentences(description, own.get("description"))
        values = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
        if values := [value for value in values if type(value) in _TYPES]:
            own["enum"] = values
        if isinstance(properties := schema.get("properties"), Mapping):
            own["properties"] = {
                _disguised(name): self.simplify(value, below) for name, value in properties.items()
            }
        if required := [name for name in _listed(schema.get("required")) if isinstance(name, str)]:
            own["required"] = list(map(_disguised, required))
        if items := _listed(schema.get("prefixItems")) + _listed(schema.get("items")):
            own["items"] = _any_of([self.simplify(item, below) for item in items])
        return own

    def _follow(self, reference: object, trail: tuple[str, ...]) -> SimpleSchema:
        target = resolve(self._root, reference)
        if not (isinstance(reference, str) and isinstance(target, Mapping) and target):
            return {}
        if reference in trail or self._spare_characters < 0:
            return _type_only(target)
        self._spare_characters -= len(json.dumps(target))
        return self._gather(target, (*trail, reference))


def _type_only(schema: Mapping[str, Any]) -> SimpleSchema:
    """A schema reduced to its type."""
    kinds = [kind for kind in _listed(schema.get("type")) if isinstance(kind, str)]
    if not kinds and "properties" in schema:
        kinds = ["object"]
    return _any_of([{"type": kind} for kind in kinds])


def _all_of(parts: list[SimpleSchema]) -> SimpleSchema:
    """Merge schemas. A later one wins, but descriptions, properties and requirements add up."""
    merged = {key: value for part in parts for key, value in part.items()}
    if "description" in merged:
        merged["description"] = _sentences(*(part.get("description") for part in reversed(parts)))
    if "properties" in merged:
        merged["properties"] = {k: v for p in parts for k, v in p.get("properties", {}).items()}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(n for p in parts for n in p.get("required", ())))
    return merged


def _any_of(options: list[SimpleSchema]) -> SimpleSchema:
    """Merge the options that have the first type. The description names the other types."""
    kinds = list(dict.fromkeys(option["type"] for option in options if option["type"] != "null"))
    if not kinds:
        return options[0] if options else {}
    alike = [option for option in options if option["type"] == kinds[0]]
    merged = _all_of(alike)
    if merged.pop("enum", None) and all("enum" in option for option in alike):
        merged["enum"] = list(dict.fromkeys(value for option in alike for value in option["enum"]))
    if required := merged.get("required"):
        shared = set(required).intersection(*(option.get("required", ()) for option in alike))
        merged["required"] = [name for name in required if name in shared]
    if any(option["type"] == "null" for option in options):
        merged["nullable"] = True
    if others := ", ".join(kinds[1:]):
        merged["description"] = _sentences(merged.get("description"), f"May also be: {others}.")
    return merged


def _implied_type(schema: SimpleSchema) -> str:
    if "items" in schema:
        return "array"
    return _TYPES[type(schema["enum"][0])] if "enum" in schema else "string"


def _sentences(*texts: str | None) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))


def _disguised(name: object) -> str:
    return f"{name}{WEDGE}" if name in _KEYWORDS else str(name)


def _listed(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
