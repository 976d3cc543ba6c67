"""Stops one run of a chat template at its limits of memory, time and output.

Memory is counted in Python's allocator, by `HeapLimit`, so no operation has to be listed or priced.
Time is checked between operations. That leaves single operations that run long without allocating:
comparing values that repeat their parts, arithmetic on huge numbers, and a few searches in text.

A child process under the system's limits would be less code. But one that only imports Jinja takes
20 MiB of every budget and 0.1 s to start, where a short chat renders here in 0.3 ms, and macOS
enforces no limit on a process's memory.
"""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from functools import wraps
from types import GeneratorType, MappingProxyType
from typing import Any

from jinja2.exceptions import SecurityError

from ouzel._native import HeapLimit
from ouzel.cancellation import check_cancelled

METER: ContextVar["Meter"] = ContextVar("meter")
# Methods of strings that may compare each character of the text with each of the argument.
SEARCHES = frozenset(("strip", "lstrip", "rstrip", "rfind", "rindex", "rpartition", "rsplit"))

_CONTAINERS = (dict, list, tuple, set, MappingProxyType, MappingView)
_MAX_INTEGER_BITS = 1 << 14  # Python reads no longer one from JSON
# What an integer counts as if it is wider than a hash. A template can make such integers collide,
# and then one call that builds a dict or a set of them takes quadratic time.
_WIDE_INTEGER_BYTES = 64 << 10
_SECONDS_PER_INPUT_BYTE = 4e-6  # Gemma's template calls a macro for each value in a schema
_SECONDS_PER_PAIR = 20e-6  # Gemma's template looks at every earlier message, for each message
_MAX_PAIRS_SECONDS = 60


class Meter:
    """Limits grow with the input, so that a long conversation is never mistaken for an attack."""

    def __init__(self, inputs: Mapping[str, Any]) -> None:
        self._input_sizes: dict[int, int] = {}  # by id, so that no input is measured twice
        input_bytes = self._size(inputs, is_input=True)
        max_bytes = (8 << 20) + 16 * input_bytes
        self._max_work_bytes = 16 * max_bytes  # that one operation may allocate or look at
        self._max_output_characters = (128 << 10) + 8 * input_bytes  # JSON writes NUL in six
        self._heap = HeapLimit(max_bytes, self._max_work_bytes)
        pairs = len(inputs.get("messages", ())) ** 2
        seconds = 1 + min(pairs * _SECONDS_PER_PAIR, _MAX_PAIRS_SECONDS)
        # The thread's own clock does not run while a busy machine keeps it waiting.
        self._deadline = time.thread_time() + seconds + input_bytes * _SECONDS_PER_INPUT_BYTE

    def run(self, pieces: Iterator[str]) -> str:
        """Run a template, which Jinja has made into a generator of `pieces` of its output."""
        before = METER.set(self)
        try:
            output = self._heap.collect(pieces)
        except MemoryError:
            raise SecurityError("it needs too much memory") from None
        finally:
            METER.reset(before)
        if sum(map(len, output)) > self._max_output_characters:
            raise SecurityError("it writes too much")
        return "".join(output)

    def check(self, value: Any) -> Any:
        """Pass on the result of an operation, unless the template has to stop."""
        check_cancelled()
        if not self._heap.check():
            raise MemoryError
        if time.thread_time() > self._deadline:
            raise SecurityError("it takes too long")
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, GeneratorType):
            return self._check_each(value)
        if not isinstance(value, int):
            self.check_work(self._size(value))
        elif value.bit_length() > _MAX_INTEGER_BITS:
            raise SecurityError("it makes too large a number")
        return value

    def check_work(self, work_bytes: int) -> None:
        if work_bytes > self._max_work_bytes:
            raise SecurityError("it works on too large a value")

    def _check_each(self, values: Iterator[Any]) -> Iterator[Any]:
        total_bytes = 0
        for value in values:
            total_bytes += self._size(value)
            self.check_work(total_bytes)
            yield self.check(value)

    def _size(self, value: Any, is_input: bool = False) -> int:
        """The bytes in a value. A part counts each time it appears, as it would if compared."""
        if isinstance(value, int) and not is_input and abs(value) >= sys.hash_info.modulus:
            return _WIDE_INTEGER_BYTES
        if isinstance(value, range):
            return len(value) * self._size(max(abs(value.start), abs(value.stop)))
        if isinstance(value, str | int) or not isinstance(value, _CONTAINERS):
            return sys.getsizeof(value)
        if size_bytes := self._input_sizes.get(id(value)):
            return size_bytes
        if not is_input:
            self.check(None)
        parts: Any = value
        if isinstance(value, dict | MappingProxyType):
            parts = [*value, *value.values()]
        size_bytes = sys.getsizeof(value) + sum(self._size(part, is_input) for part in parts)
        if is_input:
            self._input_sizes[id(value)] = size_bytes
        return size_bytes


def guard_search(search: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that searches a text, its first argument, for another."""

    def guarded(text: Any, /, *args: Any, **named: Any) -> Any:
        sought = max(map(len, map(str, [*args, *named.values()])), default=0)
        METER.get().check_work(len(str(text)) * sought // 4)
        return search(text, *args, **named)

    return guarded


def guard_words(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter whose regular expressions take time with the square of a word's length."""

    @wraps(function)  # which keeps the mark that makes Jinja pass its environment
    def guarded(environment: Any, text: Any, /, *args: Any, **named: Any) -> Any:
        runs = re.finditer(r"\s+|\S+", str(text))
        METER.get().check_work(sum(4 * len(run[0]) ** 2 for run in runs))
        return function(environment, text, *args, **named)

    return guarded
