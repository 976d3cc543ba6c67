"""Splits a stream of text into calls and the text around them, and drops nothing."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ouzel.chat.calls.code import CodeTracker
from ouzel.chat.calls.cursor import END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.syntax import FRAME, Calls, CallSyntax
from ouzel.chat.tools import ToolCall, ToolConfig


class Segment(NamedTuple):
    text: str
    is_markup: bool = False  # the text spells a call, or frames one
    call: ToolCall | None = None


class Splitter:
    """A call that is quoted, beyond repair or by a name that is not allowed is text."""

    def __init__(
        self, syntax: CallSyntax, tools: ToolConfig, before: str, *, is_reasoning: bool = False
    ) -> None:
        """`before` is the text of the prompt that this stream continues."""
        self._syntax, self._tools = syntax, tools
        self._plain_openers = [o for o in syntax.openers if set(o).isdisjoint(MARKS)]
        self._openers = list(syntax.openers)
        if is_reasoning and tools.is_guided:  # there a grammar enforces only what a marker opens
            self._openers, self._plain_openers = [o for o in syntax.openers if OPEN in o], []
        self._cursor, self._code = Cursor(syntax.special_tokens), CodeTracker()
        self._code.feed(before)
        self._is_in_call = False
        self._segments = self._split(may_be_json=tools.has_schema and not is_reasoning)

    @property
    def is_quoting(self) -> bool:
        """Whether an opener in ordinary tokens would now be inside code."""
        return bool(self._plain_openers) and not self._is_in_call and any(self._code.opened)

    @property
    def head(self) -> str:
        """The text that a call's name may be about to follow, or be the end of."""
        head = self._cursor.head
        return head if head.strip("<") and not self.is_quoting else ""  # a lone < is common

    def push(self, text: str) -> list[Segment]:
        self._cursor.feed(text)
        return list(iter(lambda: next(self._segments, None), None))

    def flush(self, is_cut: bool) -> list[Segment]:
        """Only a model that stopped by itself has its last call repaired."""
        return [*self.push("" if is_cut else END), Segment(self._cursor.release_all())]

    def _split(self, *, may_be_json: bool) -> Iterator[Segment | None]:
        """Yields None whenever it needs more text."""
        cursor = self._cursor
        if may_be_json:
            yield from cursor.skip_space()
            if not (yield from cursor.sees(*self._openers)):  # JSON's strings may hold anything
                self._openers, self._plain_openers = [], []
        while True:
            for _ in cursor.take_until(*self._openers):
                yield self._release_text()
                yield None
            yield self._release_text()
            if (opener := (yield from cursor.sees(*self._openers, END))) == END:
                return
            if opener in self._plain_openers and (yield from self._is_quoted()):
                yield from cursor.take(opener)
                continue
            self._is_in_call = True
            try:
                yield from self._split_calls()
            except NoCallError:
                yield self._release_text()  # to search it for other calls could take quadratic time
            self._is_in_call = False

    def _is_quoted(self) -> Reading[bool]:
        """A backtick that its paragraph never closes quotes nothing. A grammar cannot wait."""
        fence, ticks = self._code.opened
        if not ticks or self._tools.is_guided:
            return bool(fence or ticks)
        end = re.compile(rf"(?<!`){ticks}(?=[^`])|\n[ \t]*\n|[{OPEN}{END}]")
        return (yield from self._cursor.look_ahead(end)) == ticks

    def _split_calls(self) -> Iterator[Segment | None]:
        assert self._syntax.read
        is_allowed = False
        for found in chain(self._syntax.read(self._cursor, self._tools), self._take_closers()):
            call = found if isinstance(found, ToolCall) else None
            is_allowed = self._tools.allows(call.name) if call else is_allowed
            if found is None:
                yield None
            elif is_allowed:
                yield Segment(self._cursor.release(), True, call)
            else:
                yield self._release_text()

    def _take_closers(self) -> Calls:
        """Models leave them out, and repeat them."""
        while True:
            yield FRAME
            yield from self._cursor.skip_space()
            if not (yield from self._cursor.take(*self._syntax.closers)):
                return

    def _release_text(self) -> Segment:
        self._code.feed(text := self._cursor.release())
        return Segment(text)
