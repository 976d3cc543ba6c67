"""The fields of a kernel's arguments, each of four bytes."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

NONE = -1  # the offset of a constant that is absent
ROW_ARENA, OUTPUT_ARENA, LOGIT_ARENA = range(3)


class Value(NamedTuple):
    """Where a tensor lies in each row of an arena of activations, in floats."""

    arena: int
    offset: int
    width: int


ABSENT = Value(ROW_ARENA, 0, 0)


class Constant(int):
    """The offset of some floats among the program's constants."""

    count: int

    def __new__(cls, offset: int, count: int) -> Self:
        constant = super().__new__(cls, offset)
        constant.count = count
        return constant


def flattened(fields: Iterable[Any], kept: type = int) -> Iterator[Any]:
    """A tuple is a nested struct. One of the type `kept` stays whole."""
    for field in fields:
        if isinstance(field, tuple) and not isinstance(field, kept):
            yield from flattened(field, kept)
        else:
            yield field


def pack(*fields: Any) -> bytes:
    """The bytes of a struct with these fields."""
    return b"".join(
        struct.pack("<f" if isinstance(f, float) else "<i", f) for f in flattened(fields)
    )


def padded(width: int, unit: int = 16) -> int:
    return width + -width % unit
