"""Counts what makes schemas costly, where llguidance's own limits come too late or not at all."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

from ouzel.chat.calls.shapes import Schema
from ouzel.errors import quote

# For all the schemas of a request together. Annotations do not count.
MAX_SCHEMAS = 2_000
MAX_CHARACTERS = 100_000  # of names and values
MAX_PATTERN_CHARACTERS = 10_000
MAX_REMAINDERS = 10_000  # of division by each multipleOf; the lexer has a state for each
MAX_PROPERTIES = 500  # of one object
MAX_PATH = 100  # of schemas inside one another, through references, as each takes native stack
MAX_STEPS = 100_000  # of combining unions and writing rules; a step is about 10 µs
COMPILATION_STEPS = 40  # of handing one string or number to llguidance

_STATES_PER_REMAINDER = 20  # one for each digit
_STATES_PER_COUNTED_CHARACTER = 12  # one for each way to be inside a character or an escape
_STATES_PER_PATTERN_CHARACTER = 3
_BYTES_PER_PAIR_OF_PROPERTIES = 200  # after each, the parser lists all that may follow
_BYTES_PER_CHOICE = 350_000  # the parser lists each of a union, before every item of an array
_USUAL_CHOICES = 50  # every grammar's base memory has room for so many
_REPEATS = re.compile(r"([0-9]{1,9}),?\}")


class SchemaError(Exception):
    """A schema cannot be enforced. `Effort.inside` adds the field's path, `enforcing` its owner."""

    def __init__(self, cause: str, remedy: str = "simplify it") -> None:
        super().__init__(cause)
        self.remedy = remedy
        self.path = ""


class UnsatisfiableError(SchemaError):
    """No value follows a schema. That is no fault in an optional field, or in one of a union."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"it is unsatisfiable, as {cause}", "correct it")


@dataclass
class Effort:
    schemas: int = 0
    characters: int = 0
    pattern_characters: int = 0
    counted_characters: int = 0  # in strings whose length is bounded
    period: int = 1  # the least common multiple of every multipleOf, as allOf may combine them
    remainders: int = 0
    properties: int = 0  # of the widest object
    choices: int = 0  # of the widest union, without its constants
    steps: float = 0
    depth: int = 0

    @property
    def lexer_states(self) -> int:
        counting = self.counted_characters * _STATES_PER_COUNTED_CHARACTER
        dividing = self.remainders * _STATES_PER_REMAINDER
        return counting + self.pattern_characters * _STATES_PER_PATTERN_CHARACTER + dividing

    @property
    def parser_bytes(self) -> int:
        choosing = max(self.choices - _USUAL_CHOICES, 0) * _BYTES_PER_CHOICE
        return self.properties**2 * _BYTES_PER_PAIR_OF_PROPERTIES + choosing

    @contextmanager
    def inside(self, step: str) -> Iterator[None]:
        """Wrap the work on a subschema: limit its depth, and add `step` to any error's path."""
        if self.depth > MAX_PATH:
            raise SchemaError(f"with each $ref followed, it is nested over {MAX_PATH} deep")
        self.depth += 1
        try:
            yield
        except SchemaError as error:
            error.path = step + error.path
            raise
        finally:
            self.depth -= 1

    def add_steps(self, count: float) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise SchemaError("with its unions multiplied out, it is too large")

    def add_schema(self) -> None:
        self.schemas += 1
        _limit(self.schemas, MAX_SCHEMAS, "subschemas")

    def add_value(self, value: object) -> None:
        self.characters += 2 + (len(value) if isinstance(value, str) else 0)
        _limit(self.characters, MAX_CHARACTERS, "characters of names and values")

    def add_keywords(self, schema: Schema) -> None:
        """Count the costly keywords of one schema, without the schemas inside it."""
        self.counted_characters += max(schema.get("minLength", 0), schema.get("maxLength", 0))
        for pattern in [schema.get("pattern", ""), *schema.get("patternProperties", ())]:
            self.pattern_characters += len(pattern)
            self.counted_characters += sum(map(int, _REPEATS.findall(pattern)))
        _limit(self.pattern_characters, MAX_PATTERN_CHARACTERS, "characters of patterns")
        if "multipleOf" in schema:
            self.period = math.lcm(self.period, Fraction(str(schema["multipleOf"])).numerator)
            self.remainders += self.period
            _limit(self.remainders, MAX_REMAINDERS, "remainders to tell apart for multipleOf")
        union = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        count = sum(isinstance(choice, dict) and "const" not in choice for choice in union)
        self.choices = max(self.choices, count)
        self.add_object(len({*schema.get("properties", ()), *schema.get("required", ())}))

    def add_object(self, properties: int) -> None:
        self.properties = max(self.properties, properties)
        _limit(self.properties, MAX_PROPERTIES, "properties in one object")


def member_step(name: str) -> str:
    """What a property adds to the path of a field."""
    return f".{name}" if re.fullmatch(r"[\w$-]{1,60}", name) else f"[{quote(name)}]"


def _limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise SchemaError(f"there are over {most:,} {things}")
