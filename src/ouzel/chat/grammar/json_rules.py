"""Writes the Lark grammar of the JSON that follows a schema.

llguidance can do that too, but its numbers may run on for ever, and its errors name no field.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ouzel.chat.grammar.branches import Branch, Branches, CleanSchema
from ouzel.chat.grammar.effort import SchemaError, UnsatisfiableError, member_step
from ouzel.chat.grammar.numbers import find_numbers
from ouzel.chat.grammar.strings import json_literal

Pair = tuple[str, str]  # the Lark expressions of a key and of its value

# White space is part of these lexemes, since after each the parser records all that may follow.
_PUNCTUATION = [
    'COMMA: GAP? "," GAP?',
    'COLON: GAP? ":" GAP?',
    'ARRAY: "[" GAP?',
    'ARRAY_END: GAP? "]"',
    'OBJECT: "{" GAP?',
    'OBJECT_END: GAP? "}"',
    'NEVER: "a" & "b"',
]
_MAX_SET_VALUES = 63  # the most bits that a rule can count in its parameter
_STRING = {"type": "string"}


class _Member(NamedTuple):
    """The rule of a key with its value, and how many times an object may have it."""

    rule: str
    least: int
    most: float


class JsonWriter:
    """Writes one nested grammar. Its methods return Lark expressions, or "" if no value fits."""

    _GAP = r"/ |\n[ \t]{0,40}/"  # a space, or one indented line: a model cannot get lost in it

    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._effort = branches.effort
        self._names: dict[Hashable, str] = {}
        self._lines = [f"GAP: {self._GAP}", *_PUNCTUATION]

    def add(self, schema: CleanSchema) -> str:
        """The name of a rule for the schema's values. Raises UnsatisfiableError if it has none."""
        self._branches.require([schema])
        return self._value([schema])

    def grammar(self, start: str) -> str:
        """All the rules so far, as one expression for an outer grammar."""
        return "\n".join(["%lark {", f"start: {start}", *self._lines, "}"])

    def _value(self, schemas: Sequence[CleanSchema]) -> str:
        match schemas:
            case [{"anyOf": choices, **others}] if not others:  # its choices keep their rules
                with self._effort.inside(""):
                    names = filter(None, [self._value([choice]) for choice in choices])
                return (body := " | ".join(dict.fromkeys(names))) and self._rule(body)
        branches = self._branches.possible(schemas)
        if len(branches) < 2:
            return self._branch(*branches) if branches else ""
        key = tuple(branch.key for branch in branches)
        return self._named(key, lambda: " | ".join(dict.fromkeys(map(self._branch, branches))))

    def _branch(self, branch: Branch) -> str:
        if (listed := branch.listed) is not None:
            return self._named(branch.key, lambda: " | ".join(map(_listed, listed.values())), "L")
        if "array" in branch.types:
            return self._named(branch.key, lambda: self._array(branch))
        if "object" in branch.types:
            return self._named(branch.key, lambda: self._object(branch))
        if "string" in branch.types:
            return self._lexeme(self._branches.strings.expression(branch.parts))
        numbers = find_numbers(branch.parts, "number" not in branch.types)
        if numbers not in self._names:
            self._names[numbers] = self._lexeme(numbers.expression(self._effort))
        return self._names[numbers]

    def _array(self, branch: Branch) -> str:
        least, most = branch.counts("Items")
        items: list[str] = []  # the prefix, and then the one that is repeated
        with self._effort.inside("[]"):
            while len(items) < min(most, branch.prefix_length + 1) and (
                item := self._value(branch.item(len(items)))
            ):
                items.append(item)
        if len(items) <= branch.prefix_length:
            most = len(items)
        if branch.each("uniqueItems") and most > 1:
            return _enclosed("[]", self._set(branch, least, most), least)
        choices = []
        for count in range(max(min(least, len(items)), 1), len(items) + 1):
            self._effort.add_steps(count)
            *head, last = items[:count]
            if count == len(items):
                last = _repeated(last, least - len(head), most - len(head))
            choices.append(" COMMA ".join([*head, last]))
        return _compiled_first(items) + _enclosed("[]", " | ".join(choices), least)

    def _set(self, branch: Branch, least: int, most: float) -> str:
        """Listed values in any order. The rules' parameter marks those that have been written."""
        values: dict[Hashable, str] = {}
        for item in self._branches.possible(branch.item(0)):
            values |= _few_values(item)
        if branch.prefix_length or len(values) > _MAX_SET_VALUES:
            raise _endless_set()
        if len(values) < least:
            raise UnsatisfiableError("it has fewer values for its uniqueItems than its minItems")
        name = f"set_{len(self._lines)}"
        choices = (
            f"{self._lexeme(value)} {name}_rest::set_bit({bit}) %if bit_clear({bit})"
            for bit, value in enumerate(values.values())
        )
        self._lines.append(f"{name}::_: {' | '.join(choices)}")
        more = f"COMMA {name}::_ %if bit_count_lt(_, {min(most, len(values))})"
        self._lines.append(f'{name}_rest::_: "" %if bit_count_ge(_, {least}) | {more}')
        return f"{name}::0"

    def _object(self, branch: Branch) -> str:
        first, some, least = self._members(branch, self._keys, self._unnamed, "COLON")
        return first + _enclosed("{}", some, least)

    def _members(
        self,
        branch: Branch,
        spell_keys: Callable[[list[str]], list[tuple[str, str]]],
        find_unnamed: Callable[[Branch, list[Branch], list[str]], Iterator[Pair]],
        sign: str,
    ) -> tuple[str, str, int]:
        """A choice to start the rule with, one or more members, and how many there must be.

        The functions are like `_keys` and `_unnamed`, and `sign` parts a key from its value.
        """
        keys = self._branches.possible([_STRING, *branch.each("propertyNames")])
        listed = [name for one in keys for name in (one.listed or {}).values()]
        names, required = list(dict.fromkeys([*branch.names, *listed])), set(branch.required)
        self._effort.add_object(len(names))
        values = {}  # compiled in the schema's order, in which its depth was checked
        for name in names:
            with self._effort.inside(member_step(name)):
                values[name] = self._value(self._branches.member(branch, name))
        members = [
            _Member(f"{key} {sign} {values[name]}", name in required, 1)
            for name, key in spell_keys([name for name in names if values[name]])
        ]
        others = list(find_unnamed(branch, [one for one in keys if one.listed is None], names))
        if others:
            choices = " | ".join(f"{name} {sign} {value}" for name, value in others)
            members.append(_Member(self._rule(choices), 0, math.inf))
        rules = [*filter(None, values.values()), *(value for _, value in others)]
        least, most = branch.counts("Properties")
        if not (some := self._some(tuple(members), least, most)) and least:
            cause = "only different keys that it names, and one more, can count for minProperties"
            raise SchemaError(cause)
        return _compiled_first(rules), some, least or len(required)

    def _keys(self, names: list[str]) -> list[tuple[str, str]]:
        """Each name with the expression of its key, in the order in which they are written."""
        return [(name, json_literal(name)) for name in names]

    def _unnamed(self, branch: Branch, keys: list[Branch], names: list[str]) -> Iterator[Pair]:
        """A key and a value for each of the patternProperties, and for keys that match none."""
        strings = self._branches.strings
        patterns = list({p: None for each in branch.each("patternProperties") for p in each})
        if len(patterns) > 1:
            strings.check_disjoint(patterns)
        for pattern in [*patterns, None] if keys else []:
            schemas = [
                part.get("patternProperties", {}).get(
                    pattern, part.get("additionalProperties", True)
                )
                for part in branch.parts
            ]
            demands, others = ([], patterns) if pattern is None else ([{"pattern": pattern}], [])
            with self._effort.inside(".*"):
                value = self._value(schemas)
            for key in keys if value else []:
                with suppress(UnsatisfiableError):
                    name = strings.excluding([*key.parts, *demands], names, others)
                    yield self._lexeme(name), value

    def _some(self, members: tuple[_Member, ...], least: int, most: float) -> str:
        """At least one of the members, in order. Halving keeps llguidance's recursion shallow."""
        self._effort.add_steps(1 + len(members) / 8)
        required, capacity = sum(m.least for m in members), sum(m.most for m in members)
        least, most = max(least, required, 1), min(most, capacity)
        if least > min(most, len(members)):  # unnamed keys count as one, since they may repeat
            return ""
        if len(members) == 1:
            return _repeated(members[0].rule, 1, most)
        if least == capacity:
            return self._rule(" COMMA ".join(member.rule for member in members))
        if (key := (members, least, most)) not in self._names:
            left, right = members[: len(members) // 2], members[len(members) // 2 :]
            counts = [(n, n) for n in range(1, int(min(len(left), most)) + 1)]  # of the left
            if least == max(required, 1) and most == capacity:
                least, counts = 0, [(0, len(left))]
            choices = []
            for low, high in counts:
                if head := self._some(left, low, high):
                    tail = self._some(right, least - low, most - low)
                    choices.append(tail and f"{head} COMMA {tail}")
                    choices.append(head if low >= least and not _requires(right) else "")
            choices.append("" if _requires(left) else self._some(right, least, most))
            body = " | ".join(filter(None, choices))
            self._names[key] = body and self._rule(body)
        return self._names[key]

    def _lexeme(self, body: str) -> str:
        return self._named(body, lambda: body, "r" if body.startswith("%") else "L")

    def _rule(self, body: str) -> str:
        return self._named(body, lambda: body)

    def _named(self, key: Hashable, write: Callable[[], str], kind: str = "r") -> str:
        """Define a rule once for each key. It is named first, so that its body may refer to it."""
        if key not in self._names:
            name = self._names[key] = f"{kind}{len(self._names)}"
            self._lines.append(f"{name}: {write()}")
            self._effort.add_steps(len(self._lines[-1]) / 64)
        return self._names[key]


def _listed(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return f"{json_literal(int(value))} | {json_literal(value)}"
    return json_literal(value)


def _few_values(branch: Branch) -> dict[Hashable, str]:
    if branch.listed is not None:
        return {key: _listed(value) for key, value in branch.listed.items()}
    if branch.types == {"integer"}:
        low, high, step = find_numbers(branch.parts, True)
        if step and (high - low) / step < _MAX_SET_VALUES:
            return {
                ("integer", n): json_literal(n) for n in range(int(low), int(high) + 1, int(step))
            }
    raise _endless_set()


def _endless_set() -> SchemaError:
    cause = f"uniqueItems needs items that have at most {_MAX_SET_VALUES} possible values"
    return SchemaError(cause, "use a list, or an enum for the items")


def _requires(members: Sequence[_Member]) -> bool:
    return any(member.least for member in members)


def _repeated(item: str, least: int, most: float) -> str:
    counts = f"{max(least - 1, 0)},{'' if most == math.inf else most - 1}"
    return item if most == 1 else f"{item} (COMMA {item}){{{counts}}}"


def _compiled_first(values: list[str]) -> str:
    """A choice that never matches, so that llguidance meets these rules here first.

    It compiles them on the native stack: a few frames a level from here, but dozens from inside.
    """
    return f"NEVER {' '.join(dict.fromkeys(values))} | "


def _enclosed(brackets: str, inside: str, least: int) -> str:
    kind = "ARRAY" if brackets == "[]" else "OBJECT"
    choices = [inside and f"({inside}) {kind}_END", "" if least and inside else f'"{brackets[1]}"']
    return f"{kind} ({' | '.join(filter(None, choices))})"
