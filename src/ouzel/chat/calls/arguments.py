"""Gives what a model wrote the types that its tool's schema asks for. Valid values are kept."""

import json
import sys
from contextlib import suppress
from typing import Any

from ouzel.chat.calls.cursor import NoCallError
from ouzel.chat.calls.shapes import KEYWORDS, Schema, Shape, listed_values, type_of, types_of
from ouzel.chat.calls.values import Literal, parse_value

_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_VALUE_ENDS = ("\n</parameter>", "</arg_value>")  # bare text cannot hold these
_MAX_DIGITS = 600  # Python can be set to convert no more than 640


def typed(value: Any, shape: Shape, depth: int = 0) -> Any:
    """From a value as `read_value` gives it."""
    match value:
        case dict():
            return {key: typed(item, shape.member(key), depth + 1) for key, item in value.items()}
        case list():
            item_shape = shape.item()
            return [typed(item, item_shape, depth + 1) for item in value]
        case Literal():
            scalar = _scalar(value, shape)
            fits = scalar is None or type_of(scalar) in shape.types
            return scalar if fits or "string" not in shape.types else str(value)
    return value if "string" in shape.types else from_text(value, shape, depth)


def from_text(text: str, shape: Shape, depth: int = 0) -> Any:
    """The value that bare text spells, if the schema allows one of its type. Or else the text."""
    if shape.lists(text):
        return text
    with suppress(NoCallError, ValueError):
        value = parse_value(text, depth)
        if isinstance(value, Literal):
            scalar = _scalar(value, shape)
            return scalar if type_of(scalar) in shape.types else text
        if not isinstance(value, str) and type_of(value) in shape.types:
            if "string" in shape.types:
                json.loads(text)  # where text is allowed too, "[draft]" is text
            return typed(value, shape, depth)
    return text


def from_bare(text: str, shape: Shape, *, is_enforced: bool) -> Any:
    """From the text between an argument's tags."""
    if is_enforced and not is_bare(shape) and text.lstrip().startswith('"'):
        with suppress(NoCallError):
            return parse_value(text)
    return from_text(text, shape, depth=1)


def is_bare(shape: Shape) -> bool:
    """Whether a grammar can enforce this value as bare text. Any other it enforces as JSON."""
    return shape.is_exact and all(map(_is_bare, shape.branches))


def _is_bare(schema: Schema) -> bool:
    keywords = (KEYWORDS & schema.keys()) - {"type"}
    if (values := listed_values(schema)) is None:
        is_simple = types_of(schema) <= {"string", "boolean", "null"}
        return is_simple and keywords <= {"minLength", "maxLength"}
    words = (value for value in values if value is not None)
    return len(keywords) == 1 and all(
        isinstance(word, str) and not any(end in word for end in _VALUE_ENDS) for word in words
    )


def _scalar(word: str, shape: Shape) -> bool | int | float | None:
    if word in _WORDS:
        return _WORDS[word]
    if word.lstrip("-").isdigit() and len(word) <= _MAX_DIGITS:
        return int(word)
    number = max(-sys.float_info.max, min(float(word), sys.float_info.max))  # JSON has no infinity
    return int(number) if number.is_integer() and "number" not in shape.types else number
