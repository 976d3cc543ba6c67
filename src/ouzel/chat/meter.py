"""Counts the time, memory and output of one run of a template, and stops it at its limits."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping, MappingView
from types import MethodType
from typing import Any, TypeVar

from jinja2.exceptions import SecurityError

from ouzel.cancellation import check_cancelled

T = TypeVar("T")

_MAX_INTEGER_BITS = 4096  # arithmetic on longer ones is slow
_ENTRY_BYTES = 160  # what it takes to keep count of a value
_UNSWEPT_BYTES = 128 << 10  # of values that may be kept although the template is done with them
_VALUE_SECONDS = 200e-6  # Gemma's template calls a macro for each value in a schema or a call
_PAIR_SECONDS = 20e-6  # Gemma's template looks at every earlier message, for each message
_MAX_PAIRS_SECONDS = 60


class Meter:
    """Limits grow with the input, so that a long conversation is never mistaken for an attack."""

    def __init__(self, inputs: Mapping[str, Any]) -> None:
        # Each value that was made, with its size, by id. Holding it keeps its id from being reused.
        self._made: dict[int, tuple[object, int]] = {}
        self._made_bytes = self._written_characters = 0
        self._deadline = float("inf")
        input_bytes = sum(map(self._remember, inputs.values()))
        self._sweep_at_bytes = self._made_bytes + _UNSWEPT_BYTES
        self.max_output_characters = (128 << 10) + 8 * input_bytes  # JSON writes NUL in six
        self._max_bytes = (8 << 20) + 16 * input_bytes
        pairs_seconds = min(
            len(inputs.get("messages", ())) ** 2 * _PAIR_SECONDS, _MAX_PAIRS_SECONDS
        )
        input_seconds = input_bytes / 1e6 + _count_values(dict(inputs)) * _VALUE_SECONDS
        # The thread's own clock does not run while a busy machine keeps it waiting.
        self._deadline = time.thread_time() + 1 + input_seconds + pairs_seconds

    def size(self, value: Any) -> int:
        """The bytes in a value. A part counts each time it appears, as it would if printed."""
        if known := self._made.get(id(value)):
            return known[1]
        if isinstance(value, str | int):
            return sys.getsizeof(value)
        self.check_time()
        return sys.getsizeof(value) + sum(map(self.size, _parts(value)))

    def check_time(self) -> None:
        check_cancelled()
        if time.thread_time() > self._deadline:
            raise SecurityError("it takes too long")

    def check_room(self, size_bytes: int) -> None:
        """Make sure that something of this size may be made."""
        if (
            self._made_bytes > self._sweep_at_bytes
            or self._made_bytes + size_bytes > self._max_bytes
        ):
            self._forget_unused()
        if self._made_bytes + size_bytes > self._max_bytes:
            raise SecurityError("it needs too much memory")

    def count(self, value: T) -> T:
        """Count the value of an expression for as long as the template keeps it."""
        self.check_time()
        if isinstance(value, int):
            if value.bit_length() > _MAX_INTEGER_BITS:
                raise SecurityError("it makes too large a number")
        elif id(value) not in self._made:
            self._remember(value)
            self.check_room(0)
        return value

    def count_each(self, values: Iterator[T]) -> Iterator[T]:
        return (self.count(value) for value in values)

    def write(self, value: object) -> str:
        """Count output, which passes here again for each macro or block that it comes out of."""
        text = str(value)
        self._written_characters += len(text) + 8  # an empty piece too takes a place in a list
        if self._written_characters > self._max_bytes // 4:
            raise SecurityError("it writes too much")
        return text

    def _remember(self, value: object) -> int:
        size_bytes = self.size(value)
        if id(value) not in self._made:
            self._made[id(value)] = (value, size_bytes)
            self._made_bytes += size_bytes + _ENTRY_BYTES
        return size_bytes

    def _forget_unused(self) -> None:
        # Templates build text by adding to it, and the sum of all the drafts is quadratic.
        keys = list(self._made)
        while keys:
            key = keys.pop()  # the newest first, so containers go before their parts
            if key in self._made and sys.getrefcount(self._made[key][0]) <= 2:  # ours alone
                keys += self._forget(key)
        # A sweep takes time for each value that stays, so more of them make it rarer.
        self._sweep_at_bytes = self._made_bytes + _UNSWEPT_BYTES + len(self._made) * _ENTRY_BYTES

    def _forget(self, key: int) -> list[int]:
        """Give the keys of the value's parts, which may outlive it, and now count on their own."""
        value, size_bytes = self._made.pop(key)
        self._made_bytes -= size_bytes + _ENTRY_BYTES
        parts = [part for part in _parts(value) if self.size(part) > _ENTRY_BYTES]
        for part in parts:
            self._remember(part)
        return [id(part) for part in parts]


def _count_values(value: object) -> int:
    return 1 + sum(map(_count_values, _parts(value)))


def _parts(value: Any) -> Iterable[object]:
    match value:
        case dict():
            return [*value, *value.values()]
        case list() | tuple() | set() | MappingView():
            return value  # type: ignore[return-value]
        case MethodType():  # it prints its object
            return [value.__self__]
    return ()
