"""Splits a stream of text into calls and the text around them, and drops nothing."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ouzel.chat.calls.cursor import END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.syntax import FRAME, Calls, CallSyntax
from ouzel.chat.tools import ToolCall, ToolConfig

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*\Z)|~{3,})(.*)")
_TICKS = re.compile("`+")


class Segment(NamedTuple):
    text: str
    is_markup: bool = False  # the text spells a call, or frames one
    call: ToolCall | None = None


class Splitter:
    """Yields `Segment`s. A call stays text if it is quoted, broken, or names no allowed tool."""

    def __init__(
        self, syntax: CallSyntax, tools: ToolConfig, before: str, *, is_reasoning: bool = False
    ) -> None:
        """`before` is the text of the prompt that this stream continues."""
        self._syntax, self._tools = syntax, tools
        self._plain_openers = [o for o in syntax.openers if set(o).isdisjoint(MARKS)]
        self._openers = list(syntax.openers)
        if is_reasoning and tools.is_guided:  # there only a call after OPEN is enforced
            self._openers, self._plain_openers = [o for o in syntax.openers if OPEN in o], []
        self._cursor, self._code = Cursor(syntax.special_tokens), _CodeTracker()
        self._code.feed(before)
        self._is_in_call = False
        self._segments = self._split(may_be_json=tools.has_schema and not is_reasoning)

    @property
    def is_quoting(self) -> bool:
        """Whether an opener in ordinary tokens would now be inside code."""
        return bool(self._plain_openers) and not self._is_in_call and any(self._code.opened)

    @property
    def opening(self) -> str:
        """The text that a call's name may be about to follow, or be the end of."""
        opening = self._cursor.opening
        return opening if opening.strip("<") and not self.is_quoting else ""  # a lone < is common

    def push(self, text: str) -> list[Segment]:
        self._cursor.feed(text)
        return list(iter(lambda: next(self._segments, None), None))

    def flush(self, is_cut: bool) -> list[Segment]:
        """The last segments. An unclosed call is repaired only if the model stopped by itself."""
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
        """Whether we are in code. Without a grammar, wait to see if an open backtick is closed."""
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
        """Move past any number of closers: models leave them out, and repeat them."""
        while True:
            yield FRAME
            yield from self._cursor.skip_space()
            if not (yield from self._cursor.take(*self._syntax.closers)):
                return

    def _release_text(self) -> Segment:
        self._code.feed(text := self._cursor.release())
        return Segment(text)


class _CodeTracker:
    """Follows Markdown's code blocks and inline code, in which a call is only quoted."""

    def __init__(self) -> None:
        self._line: list[str] = []
        self._fence = self._ticks = ""  # what was open when this line began

    def feed(self, text: str) -> None:
        *ended, rest = text.split("\n")
        for end in ended:
            self._line.append(end)
            self._fence, self._ticks = self._open(is_line_whole=True)
            self._line = []
        self._line.append(rest)

    @property
    def opened(self) -> tuple[str, str]:
        """The fence of the block and the backticks of the inline code that are open, or ""."""
        return self._open(is_line_whole=False)

    def _open(self, *, is_line_whole: bool) -> tuple[str, str]:
        self._line = [line := "".join(self._line)]
        fence, ticks = _FENCE.match(line), self._ticks
        if self._fence:
            closes = fence and fence[1].startswith(self._fence) and not fence[2].strip()
            return ("" if closes else self._fence), ""
        if fence and fence[1] != ticks:
            return fence[1], ""
        if is_line_whole and not line.strip():
            return "", ""  # inline code ends with its paragraph
        for run in _TICKS.findall(line):
            ticks = "" if run == ticks else ticks or run
        return "", ticks
