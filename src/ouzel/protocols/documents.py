"""Parses a request's JSON, with limits on its depth and its numbers, and estimates the memory."""

import json
import math
from typing import Any

from ouzel.protocols.encoding import field_name
from ouzel.protocols.failures import HttpError, bad_field
from ouzel.tokenizer.tokenizer import valid_unicode

MAX_DEPTH = 64

_MAX_DIGITS = 4000  # Python converts no more than 4,300
_NAMED_DEPTH = 4  # of the path in a message about nesting
_SLICE_BYTES = 8 << 10

# What parsing and translating take at most. One emoji makes a string four bytes a character,
# and the body is held raw, decoded and parsed.
BYTES_PER_BYTE = 1 + 4 + 4
_PUNCTUATION_BYTES = {b"[": 100, b",": 100, b":": 400, b"{": 1600}


def structure_bytes(body: bytes | bytearray) -> int:
    """The memory of a body's lists and objects: `[[],[],...]` grows twentyfold when parsed."""
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")  # now every quote bounds a string
    nbytes = quotes = 0
    for start in range(0, len(plain), _SLICE_BYTES):  # in slices, since splitting expands too
        runs = plain[start : start + _SLICE_BYTES].split(b'"')
        outside = b"".join(runs[quotes % 2 :: 2])
        quotes += len(runs) - 1
        nbytes += sum(outside.count(mark) * each for mark, each in _PUNCTUATION_BYTES.items())
    return nbytes


def parse(body: bytes | bytearray, what: str = "the body", *, has_gaps: bool = False) -> Any:
    """Parse JSON. With `has_gaps` NaN reads as null, as in a table with missing values."""
    constant = (lambda _: None) if has_gaps else float
    try:
        # Only UTF-8, as RFC 8259 asks. In UTF-16 a character can hold the byte of a quote, and
        # `structure_bytes` then weighs 10,000 lists after it at 100 bytes in place of 2 MB.
        text = body.decode("utf-8-sig")
        return _checked(json.loads(text, parse_int=_integer, parse_constant=constant), ())
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 at byte {error.start}; encode it as UTF-8"
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON: {error}"
    except RecursionError:
        problem = f"is nested over {MAX_DEPTH} deep; flatten it"
    raise HttpError(400, f"{what} {problem}")


def _integer(digits: str) -> float:
    """A huge integer is refused later, when its field is known."""
    return int(digits) if len(digits) <= _MAX_DIGITS else math.inf


def _checked(value: Any, path: tuple[str | int, ...]) -> Any:
    """Refuse deep nesting and numbers that are not finite, and mend bad Unicode in place."""
    if len(path) > MAX_DEPTH:
        field = field_name(path[:_NAMED_DEPTH])
        raise bad_field(field, f"is nested over {MAX_DEPTH} deep; flatten it")
    match value:
        case str() if not value.isascii():
            # JavaScript clients cut strings inside a pair of surrogates, and resend them for good.
            return valid_unicode(value)
        case float() if not math.isfinite(value):
            raise bad_field(field_name(path), "is NaN, infinite or huge; send an ordinary number")
        case list():
            for index, item in enumerate(value):
                value[index] = _checked(item, (*path, index))
        case dict():
            for key in list(value):  # each moves to the end, which keeps their order
                value[valid_unicode(key)] = _checked(value.pop(key), (*path, key))
    return value
