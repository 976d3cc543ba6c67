"""The grammar of Gemma's calls. What its own notation cannot enforce is written as JSON."""

import json
import re
from typing import Any

from ouzel.chat.calls.cursor import CLOSE, OPEN, QUOTE
from ouzel.chat.calls.gemma import BARE_OPENER, KEYWORD, NAME, OPENER
from ouzel.chat.calls.shapes import KEYWORDS_BY_TYPE, listed_values, types_of
from ouzel.chat.grammar.rules import (
    TEXT,
    Function,
    Rules,
    either,
    literal,
    record_members,
    text_of_length,
)
from ouzel.chat.grammar.schemas import Clean

_BARE_KEY = "[A-Za-z0-9_$.-]+"
_MAX_PARTS = 150  # each adds to a chain of rules, which llguidance follows on the native stack


def write_calls(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    values, calls = _Values(rules), []
    for function in functions:
        head = literal(function.name_within(NAME))
        calls.append(f"{head} {values.write_arguments(function.schema)}")
    named = f"{rules.rule(either(calls))} {rules.written(CLOSE)}"
    body = f"{literal(KEYWORD)} {named}"
    return {OPEN: body, OPENER: body, BARE_OPENER: named}


class _Values:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._quote = rules.markers.get(QUOTE)
        self._recursive: dict[str, str] = {}  # the names of rules that may refer to themselves
        self._pending: list[tuple[str, Clean]] = []  # those that are not yet defined

    def write_arguments(self, schema: Clean) -> str:
        parts = self._rules.schemas.parts(schema)
        size = sum(1 + len(part.get("properties", ())) for part in parts)
        if not self._quote or size > _MAX_PARTS:
            return self._rules.json(schema)
        expression = self.write(schema)
        while self._pending:
            name, target = self._pending.pop()
            self._rules.define(name, self.write(target))
        return expression

    def write(self, schema: Clean) -> str:
        if schema in (True, {}):
            return self._named("any", {"type": sorted(types_of({}))})
        native = isinstance(schema, dict) and self._native(schema)
        return self._rules.rule(native) if native else self._rules.json(schema)

    def _named(self, key: str, schema: Clean) -> str:
        if key not in self._recursive:
            self._recursive[key] = f"value_{len(self._recursive)}"
            self._pending.append((self._recursive[key], schema))
        return self._recursive[key]

    def _native(self, schema: dict[str, Any]) -> str | None:
        match list(schema):
            case ["$ref"]:
                return self._named(schema["$ref"], self._rules.schemas.target(schema["$ref"]))
            case ["anyOf" | "oneOf" | "allOf" as keyword]:  # a oneOf is known not to overlap
                choices = [choice for choice in schema[keyword] if choice is not False]
                is_union = keyword != "allOf" or len(choices) == 1
                return either(map(self.write, choices)) if is_union and choices else None
        if (values := listed_values(schema)) is not None:
            is_alone = len(schema.keys() - {"type"}) == 1
            return either(map(self._constant, values)) if is_alone and values else None
        if not schema.keys() <= {"type"}.union(*KEYWORDS_BY_TYPE.values()):
            return None
        types = types_of(schema)
        if "number" in types:
            types.remove("integer")
        return either(self._typed(name, schema) for name in sorted(types))

    def _typed(self, name: str, whole: dict[str, Any]) -> str:
        keywords = KEYWORDS_BY_TYPE.get("number" if name == "integer" else name, frozenset())
        schema = {key: value for key, value in whole.items() if key in keywords}
        match name:
            case "null" | "boolean":
                return '"null"' if name == "null" else '"true" | "false"'
            case "string" if schema.keys() <= {"minLength", "maxLength"}:
                return self._quoted(text_of_length(schema))
            case "array" if schema.keys() <= {"items", "minItems", "maxItems"}:
                if array := self._array(schema):
                    return array
            case "object" if (members := record_members(schema)) is not None:
                return self._record(members)
            case "object" if schema.keys() <= {"additionalProperties"}:
                return self._mapping(schema.get("additionalProperties", True))
        return self._rules.json({"type": name, **schema})

    def _array(self, schema: dict[str, Any]) -> str | None:
        items, least, most = (
            schema.get("items", True),
            schema.get("minItems"),
            schema.get("maxItems"),
        )
        if items is False or isinstance(items, list) or most == 0:
            return None
        item = self.write(items)
        others = f"{{{max((least or 0) - 1, 0)},{'' if most is None else most - 1}}}"
        body = item if most == 1 else f'{item} ("," {item}){others}'
        return f'"[" {body} "]"' if least else f'"[" ({body})? "]"'

    def _mapping(self, values: Clean) -> str:
        if values is False:
            return '"{" "}"'
        key = either([f"/{_BARE_KEY}:/", f'{self._quoted(TEXT)} ":"'])
        member = self._rules.rule(f"{key} {self.write(values)}")
        return f'"{{" ({member} ("," {member})*)? "}}"'

    def _record(self, members: list[tuple[str, Clean, bool]]) -> str:
        """Sorted by key, as Gemma's template writes them."""
        some, may_be_empty = "", True  # `some` is one or more of the members so far
        for key, schema, is_required in sorted(members, key=lambda member: member[0].lower()):
            is_bare = re.fullmatch(_BARE_KEY, key)
            label = literal(f"{key}:") if is_bare else f'{self._constant(key)} ":"'
            member = self._rules.rule(f"{label} {self.write(schema)}")
            choices = [member] if may_be_empty else []
            if some:
                choices.append(f'{some} ("," {member}){"" if is_required else "?"}')
            some = self._rules.rule(either(choices))
            may_be_empty &= not is_required
        return f'"{{" {some}{"?" if some and may_be_empty else ""} "}}"'

    def _constant(self, value: object) -> str:
        if isinstance(value, str):
            return self._quoted(literal(value))
        return literal(json.dumps(value, ensure_ascii=False, separators=(",", ":")))

    def _quoted(self, text: str) -> str:
        return f"{self._quote} {text} {self._quote}"
