"""Simplifies a tool's JSON Schema for templates that know only one `type` for each value.

The copy is only shown. Calls are parsed and enforced by the original.
"""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ouzel.tokenizer.special_tokens import WEDGE

Schema = dict[str, Any]

_MAX_DEPTH = 24  # of properties, items, alternatives and references
_SPARE_CHARACTERS = 16 << 10  # that references may add to a schema, beyond twice its size
# Gemma's templates skip a property with one of these names, unless a wedge disguises it.
_KEYWORDS = ("description", "type", "properties", "required", "nullable")
_REWRITTEN = ("$ref", "const", "description", "enum", "items", "properties", "required", "type")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def simplified(parameters: Mapping[str, Any]) -> Schema:
    if not parameters:
        return {}
    return _Simplifier(parameters).simplify(parameters, ("#",)) | {"type": "object"}


def with_descriptions(schema: Schema) -> Schema:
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

    def simplify(self, schema: object, trail: tuple[str, ...]) -> Schema:
        """`trail` has an entry for each level above: its reference, if it was one."""
        found = self._gather(schema, trail)
        kind = found.setdefault("type", _implied_type(found))
        if kind == "object":
            found.setdefault("properties", {})
        if "enum" in found and not isinstance(found.get("default", ""), str):
            found["default"] = json.dumps(found["default"])  # gpt-oss's template adds it to text
        return found

    def _gather(self, schema: object, trail: tuple[str, ...]) -> Schema:
        """What a schema says, which may not include a type."""
        if not isinstance(schema, Mapping):
            return {}
        if len(trail) > _MAX_DEPTH:
            return _outline(schema)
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

    def _own(self, schema: Mapping[str, Any], below: tuple[str, ...]) -> Schema:
        # Bounds, formats and defaults do no harm, and are shown in some places.
        plain = {key: value for key, value in schema.items() if type(value) in _TYPES}
        own = {str(key): value for key, value in plain.items() if key not in _REWRITTEN}
        own |= _outline(schema)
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

    def _follow(self, reference: object, trail: tuple[str, ...]) -> Schema:
        if not isinstance(reference, str) or not (target := _resolve(self._root, reference)):
            return {}
        if reference in trail or self._spare_characters < 0:
            return _outline(target)
        self._spare_characters -= len(json.dumps(target))
        return self._gather(target, (*trail, reference))


def _resolve(root: Mapping[str, Any], reference: str) -> Mapping[str, Any] | None:
    """Only what is in the schema itself."""
    document, *path = unquote(reference).split("/")
    target: Any = root if document == "#" else None
    for step in path:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, Mapping) else None
    return target if isinstance(target, Mapping) else None


def _outline(schema: Mapping[str, Any]) -> Schema:
    """Only the type."""
    kinds = [kind for kind in _listed(schema.get("type")) if isinstance(kind, str)]
    if not kinds and "properties" in schema:
        kinds = ["object"]
    return _any_of([{"type": kind} for kind in kinds])


def _all_of(parts: list[Schema]) -> Schema:
    """A later part overrides an earlier, but descriptions, properties and requirements add up."""
    merged = {key: value for part in parts for key, value in part.items()}
    if "description" in merged:
        merged["description"] = _sentences(*(part.get("description") for part in reversed(parts)))
    if "properties" in merged:
        merged["properties"] = {k: v for p in parts for k, v in p.get("properties", {}).items()}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(n for p in parts for n in p.get("required", ())))
    return merged


def _any_of(options: list[Schema]) -> Schema:
    """The options of the first type as one. Other types are named in the description."""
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


def _implied_type(schema: Schema) -> str:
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
