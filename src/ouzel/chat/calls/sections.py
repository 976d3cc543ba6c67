"""Kimi's calls, and DeepSeek's before V4: a section of them, each a name and JSON amid markers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, SPARE, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import SPACES, Head
from ouzel.chat.calls.syntax import FRAME, Calls, Function, Offer, Syntax, as_json
from ouzel.chat.calls.values import read_members
from ouzel.chat.tools import ToolCall

CALL, SEPARATOR, SECTION_END = SPARE[:3]
NAME = re.compile(rf"[^\s{{`{MARKS}]*")

_NUMBER = re.compile(r":\d+\Z")


@dataclass(frozen=True)
class Layout:
    """OPEN, the calls, and SECTION_END. Each call lies between CALL and CLOSE."""

    markers: Mapping[str, str]
    call: str  # a format with the fields `name`, `arguments` and perhaps `number`
    gap: str = ""  # between two calls

    @property
    def _is_numbered(self) -> bool:
        return "{number}" in self.call

    def syntax(self) -> Syntax:
        prefix, end = ("functions.", ":") if self._is_numbered else (f"function {SEPARATOR} ", "")
        ends = f"{end}{SPACES}{{`{SEPARATOR}{CLOSE}"
        heads = tuple(
            Head(f"{start} {CALL} {lead}", ends) for start in (OPEN, "") for lead in (prefix, "")
        )
        openers, closers = (OPEN, CALL), (CLOSE, SECTION_END)
        return Syntax(self.markers, self._write, openers, self._read, closers, heads, lead="")

    def _write(self, calls: list[Function]) -> str:
        written = (
            self.call.format(name=call["name"], arguments=as_json(call["arguments"]), number=number)
            for number, call in enumerate(calls)
        )
        return OPEN + self.gap.join(CALL + call + CLOSE for call in written) + SECTION_END

    def _read(self, cursor: Cursor, offer: Offer) -> Calls:
        yield from cursor.take(OPEN)
        yield from cursor.skip_space()
        while True:
            yield (yield from self._read_call(cursor, offer))
            yield from cursor.skip_space()
            yield FRAME
            if not (yield from cursor.sees(CALL)):
                return

    def _read_call(self, cursor: Cursor, offer: Offer) -> Reading[ToolCall]:
        """DeepSeek's models drift into each other's layout, so this takes any."""
        yield from cursor.expect(CALL)
        name = yield from _read_word(cursor)
        yield from cursor.take(SEPARATOR)
        name = (yield from _read_word(cursor)) or name
        if self._is_numbered:
            name = _NUMBER.sub("", name.removeprefix("functions."))
        if (yield from cursor.take("```")):
            yield from _read_word(cursor)
        has_arguments = yield from cursor.take("{")
        arguments = (yield from read_members(cursor, "{")) if has_arguments else {}
        yield from cursor.skip_space()
        yield from cursor.take("```")
        yield from cursor.skip_space()
        ends = (CALL, SECTION_END, END) if has_arguments else (SECTION_END,)
        if not name or not ((yield from cursor.take(CLOSE)) or (yield from cursor.sees(*ends))):
            raise NoCallError
        return ToolCall(name=name, arguments=typed(arguments, offer.shape(name)))


def _read_word(cursor: Cursor) -> Reading[str]:
    yield from cursor.skip_space()
    word = yield from cursor.take_run(NAME)
    yield from cursor.skip_space()
    return word


_KIMI_MARKERS = {
    OPEN: "<|tool_calls_section_begin|>",
    CALL: "<|tool_call_begin|>",
    SEPARATOR: "<|tool_call_argument_begin|>",
    CLOSE: "<|tool_call_end|>",
    SECTION_END: "<|tool_calls_section_end|>",
}
_DEEPSEEK_MARKERS = {
    OPEN: "<｜tool▁calls▁begin｜>",
    CALL: "<｜tool▁call▁begin｜>",
    SEPARATOR: "<｜tool▁sep｜>",
    CLOSE: "<｜tool▁call▁end｜>",
    SECTION_END: "<｜tool▁calls▁end｜>",
}
KIMI_ID = "functions.{name}:{number}"

KIMI = Layout(_KIMI_MARKERS, KIMI_ID + SEPARATOR + "{arguments}")
DEEPSEEK_V3 = Layout(
    _DEEPSEEK_MARKERS, "function" + SEPARATOR + "{name}\n```json\n{arguments}\n```", gap="\n"
)
DEEPSEEK_V3_1 = Layout(_DEEPSEEK_MARKERS, "{name}" + SEPARATOR + "{arguments}")
