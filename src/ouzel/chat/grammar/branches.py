"""Opens a schema's references and unions into branches, and finds those that a value can follow.

A sequence of schemas stands for what all of them allow, as in `allOf`.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import Any

from ouzel.chat.calls.shapes import COMBINATORS, declared_types, type_of
from ouzel.chat.grammar.effort import Effort, SchemaError, UnsatisfiableError, member_step
from ouzel.chat.grammar.numbers import allows_number, find_numbers
from ouzel.chat.grammar.strings import Strings

CleanSchema = dict[str, Any] | bool  # from `Schemas.add`: only the keywords to enforce
Listed = dict[tuple[str, Any], Any]  # scalars, by type and value, as 1 is not true but is 1.0

_CONTAINERS = frozenset({"array", "object"})
_WORDS: Listed = {("null", None): None, ("boolean", True): True, ("boolean", False): False}


@dataclass(frozen=True)
class Branch:
    """Schemas whose own keywords all apply. Their references and unions have been followed."""

    parts: tuple[dict[str, Any], ...] = ()
    types: frozenset[str] = frozenset(declared_types({}))
    listed: Listed | None = None  # if only these values are allowed
    picks: frozenset[tuple[int, int]] = frozenset()  # the identity of each oneOf, and the choice

    def __and__(self, other: "Branch") -> "Branch":
        parts = {id(part): part for part in (*self.parts, *other.parts)}
        listed = other.listed if self.listed is None else self.listed
        if self.listed is not None and other.listed is not None:
            listed = {key: value for key, value in self.listed.items() if key in other.listed}
        return Branch(
            (*parts.values(),), self.types & other.types, listed, self.picks | other.picks
        )

    @cached_property
    def key(self) -> Hashable:
        return self.types, self.listed is None, frozenset(map(id, self.parts))

    @property
    def required(self) -> list[str]:
        return [name for names in self.each("required") for name in names]

    @property
    def names(self) -> list[str]:
        named = (name for names in self.each("properties") for name in names)
        return list(dict.fromkeys([*named, *self.required]))

    @property
    def prefix_length(self) -> int:
        return max(map(len, self.each("prefixItems")), default=0)

    def each(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def counts(self, things: str) -> tuple[int, float]:
        """The fewest and the most "Items" or "Properties"."""
        least = max(self.each(f"min{things}"), default=0)
        return least, min(self.each(f"max{things}"), default=math.inf)

    def item(self, index: int) -> list[CleanSchema]:
        prefixes = ((part.get("prefixItems", ()), part.get("items", True)) for part in self.parts)
        return [prefix[index] if index < len(prefix) else rest for prefix, rest in prefixes]


class Branches:
    def __init__(self, definitions: Mapping[str, CleanSchema], effort: Effort) -> None:
        self.strings = Strings(effort)
        self._definitions = definitions
        self.effort = effort
        self._opened: dict[int, tuple[CleanSchema, list[Branch]]] = {}  # keeps each identity in use
        self._splits: dict[Hashable, list[Branch]] = {}
        self._possible: set[Hashable] = set()
        self._asked: set[Hashable] = set()  # being searched further up the stack, to find cycles

    def possible(self, schemas: Sequence[CleanSchema]) -> list[Branch]:
        """The branches that some value follows. Each has listed values, or else one type."""
        branches = self._every(schemas)
        for group in self._by_tag([branch for branch in branches if branch.picks]):
            for a, b in combinations(group, 2):
                self.effort.add_steps(1)
                both = a & b
                are_rivals = len(dict(both.picks)) < len(both.picks)  # two choices of one oneOf
                if are_rivals and any(map(self._is_possible, self._split(both))):
                    raise SchemaError("the choices of its oneOf overlap", "use anyOf")
        return [b for branch in branches for b in self._split(branch) if self._is_possible(b)]

    def require(self, schemas: Sequence[CleanSchema]) -> None:
        """Raise UnsatisfiableError if no value follows all these schemas."""
        branches = [b for branch in self._every(schemas) for b in self._split(branch)]
        failure = UnsatisfiableError("it allows no value")
        key = tuple(branch.key for branch in branches)
        if key in self._asked:
            raise UnsatisfiableError("a $ref requires itself")
        self._asked.add(key)
        try:
            for branch in sorted(branches, key=self._needs_search):
                try:
                    return self._require(branch)
                except UnsatisfiableError as cause:
                    failure = cause
            raise failure
        finally:
            self._asked.remove(key)

    def member(self, branch: Branch, name: str) -> list[CleanSchema]:
        """The schemas of the value under a name."""
        for rule in branch.each("propertyNames"):
            if not any(self._allows(key, name) for key in self._open(rule)):
                return [False]
        schemas = []
        for part in branch.parts:
            own = [part["properties"][name]] if name in part.get("properties", ()) else []
            patterns = part.get("patternProperties", {}).items()
            own += [
                s for pattern, s in patterns if self.strings.allows([{"pattern": pattern}], name)
            ]
            schemas += own or [part.get("additionalProperties", True)]
        return schemas

    def _by_tag(self, branches: list[Branch]) -> list[list[Branch]]:
        """Group branches by their enum, or a required property's. Only a group can overlap."""
        for name in [None, *branches[0].required] if branches else []:
            groups = defaultdict[Hashable, list[Branch]](list)
            for branch in branches:
                self.effort.add_steps(1)
                is_tagged = name in branch.required and branch.types == {"object"}
                tags = self._every(self.member(branch, name)) if name and is_tagged else [branch]
                if any(tag.listed is None for tag in tags):
                    break
                for value in {value for tag in tags for value in tag.listed or ()}:
                    groups[value].append(branch)
            else:
                if len(groups) > 1:
                    return list(groups.values())
        return [branches]

    def _needs_search(self, branch: Branch) -> bool:
        return branch.types <= _CONTAINERS and branch.key not in self._possible

    def _is_possible(self, branch: Branch) -> bool:
        try:
            self._require(branch)
        except UnsatisfiableError:
            return False
        return True

    def _require(self, branch: Branch) -> None:
        if branch.listed is not None or branch.key in self._possible:
            return
        if "string" in branch.types:
            self.strings.expression(branch.parts)
        elif "array" in branch.types:
            least, most = branch.counts("Items")
            if least > most:
                raise UnsatisfiableError("its minItems is over its maxItems")
            for index in range(min(least, branch.prefix_length + 1)):
                with self.effort.inside("[]"):
                    self.require(branch.item(index))
        elif "object" in branch.types:
            least, most = branch.counts("Properties")
            if max(least, len(required := set(branch.required))) > most:
                raise UnsatisfiableError("it needs more than its maxProperties")
            for name in filter(required.__contains__, branch.names):
                with self.effort.inside(member_step(name)):
                    self.require(self.member(branch, name))
        else:
            find_numbers(branch.parts, "number" not in branch.types)
        self._possible.add(branch.key)

    def _split(self, branch: Branch) -> list[Branch]:
        """One branch for each type, but one for all listed values, null and booleans."""
        self.effort.add_steps(1 / 4)
        if branch.key not in self._splits:
            listed = _WORDS if branch.listed is None else branch.listed
            self.effort.add_steps(1 + len(listed) / 4)
            allowed = {key: value for key, value in listed.items() if self._allows(branch, value)}
            types = branch.types - {"null", "boolean"} if branch.listed is None else frozenset()
            names = sorted(types - {"integer"} if "number" in types else types)
            splits = [replace(branch, listed=allowed)] if allowed else []
            self._splits[branch.key] = splits + [
                Branch(branch.parts, frozenset({n})) for n in names
            ]
        return self._splits[branch.key]

    def _allows(self, branch: Branch, scalar: Any) -> bool:
        kind, _ = key = _key(scalar)
        if kind not in branch.types or (branch.listed is not None and key not in branch.listed):
            return False
        if kind == "string":
            return self.strings.allows(branch.parts, scalar)
        return kind in ("null", "boolean") or allows_number(branch.parts, scalar)

    def _every(self, schemas: Sequence[CleanSchema]) -> list[Branch]:
        return self._combine([self._open(schema) for schema in schemas])

    def _combine(self, factors: list[list[Branch]]) -> list[Branch]:
        branches, *others = factors or [[Branch()]]
        for factor in others:
            size = max((len(b.parts) + len(b.listed or ()) / 16 for b in branches), default=0)
            self.effort.add_steps(len(branches) * len(factor) * (1 + size / 2))
            branches = [both for a, b in product(branches, factor) if (both := a & b).types]
        return branches

    def _open(self, schema: CleanSchema) -> list[Branch]:
        if isinstance(schema, bool):
            return [Branch()] if schema else []
        if id(schema) not in self._opened:
            self._opened[id(schema)] = schema, []  # a $ref that leads straight back adds nothing
            with self.effort.inside(""):
                self._opened[id(schema)] = schema, self._combine(list(self._factors(schema)))
        return self._opened[id(schema)][1]

    def _factors(self, schema: dict[str, Any]) -> Iterator[list[Branch]]:
        """Unions that must all hold, in the order in which they name properties."""
        own = [Branch((schema,), frozenset(declared_types(schema)))]
        if schema.keys() - COMBINATORS and "properties" not in schema:
            yield own
        for keyword, value in schema.items():
            match keyword:
                case "properties":
                    yield own
                case "$ref":
                    yield self._open(self._definitions[value])
                case "allOf":
                    yield from map(self._open, value)
                case "anyOf":
                    yield [branch for choice in value for branch in self._open(choice)]
                case "oneOf":
                    yield [
                        replace(branch, picks=branch.picks | {(id(value), index)})
                        for index, choice in enumerate(value)
                        for branch in self._open(choice)
                    ]
                case "enum" | "const":
                    values = value if keyword == "enum" else [value]
                    scalars = {_key(v): v for v in values if type_of(v) not in _CONTAINERS}
                    others = [_constant(v) for v in values if type_of(v) in _CONTAINERS]
                    yield [Branch(listed=scalars), *(b for s in others for b in self._open(s))]


def _key(scalar: Any) -> tuple[str, Any]:
    return "integer" if type(scalar) is float and scalar.is_integer() else type_of(scalar), scalar


def _constant(value: list[Any] | dict[str, Any]) -> dict[str, Any]:
    """The schema that allows only this array or object."""
    if isinstance(value, list):
        items = [{"const": item} for item in value]
        return {"type": "array", "prefixItems": items, "items": False, "minItems": len(value)}
    properties = {name: {"const": item} for name, item in value.items()}
    closed = {"required": list(value), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}
