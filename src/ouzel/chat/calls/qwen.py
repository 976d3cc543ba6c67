"""Qwen's calls: `<function=weather>` and `<parameter=city>` tags, whose values are bare text.

Qwen3 and Qwen3-Next write an object of JSON instead, and the later models drift into that.
"""

import re
from dataclasses import replace

from ouzel.chat.calls.arguments import from_bare, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.json_list import CLOSER, HEADS, OPENER, read_object
from ouzel.chat.calls.names import Head
from ouzel.chat.calls.syntax import Calls, Function, Offer, Syntax, as_json, as_text
from ouzel.chat.calls.values import read_members
from ouzel.chat.tools import ToolCall

NAME = re.compile(rf"[^<>\n{MARKS}]*")
FUNCTION, FUNCTION_END = "<function=", "</function>"
PARAMETER, PARAMETER_END = "<parameter=", "</parameter>"
VALUE_END = f"\n{PARAMETER_END}"

_CALL_ENDS = (CLOSE, CLOSER, END)
_LAST_LINES = tuple(f"\n{FUNCTION_END}{gap}{end}" for gap in ("", "\n") for end in _CALL_ENDS)


def _read(cursor: Cursor, offer: Offer) -> Calls:
    if not (yield from cursor.take(OPEN, OPENER)):
        yield (yield from _read_function(cursor, offer, is_wrapped=False))
        return
    yield from cursor.skip_space()
    while True:
        if (yield from cursor.sees("{")):
            call = yield from read_object(cursor, offer)
        else:
            call = yield from _read_function(cursor, offer, is_wrapped=True)
        yield from cursor.skip_space()
        is_closed = yield from cursor.take(CLOSE, CLOSER)
        yield call
        if is_closed or not (yield from cursor.sees("{", FUNCTION)):
            return


def _read_function(cursor: Cursor, offer: Offer, *, is_wrapped: bool) -> Reading[ToolCall]:
    name = yield from _read_tag(cursor, FUNCTION)
    shape, arguments = offer.shape(name), {}
    yield from cursor.skip_space()
    if (yield from cursor.take("{")):
        arguments = typed((yield from read_members(cursor, "{")), shape)
        yield from cursor.skip_space()
    while (yield from cursor.sees(PARAMETER)):
        key = yield from _read_tag(cursor, PARAMETER)
        yield from cursor.take("\n")
        if offer.is_guided:
            text = yield from cursor.take_until(VALUE_END)
            yield from cursor.expect(VALUE_END)
        else:
            awaited = [other for other in shape.names() if other != key and other not in arguments]
            text = yield from _read_text(cursor, awaited)
        arguments[key] = from_bare(text, shape.member(key), is_enforced=offer.enforces(name))
        yield from cursor.skip_space()
    is_meant = is_wrapped or arguments  # a lone tag may be a mention
    if (yield from cursor.take(FUNCTION_END)) or (
        is_meant and (yield from cursor.sees(*_CALL_ENDS))
    ):
        return ToolCall(name=name, arguments=arguments)
    raise NoCallError


def _read_tag(cursor: Cursor, start: str) -> Reading[str]:
    yield from cursor.expect(start)
    if not (name := (yield from cursor.take_run(NAME))):
        raise NoCallError
    yield from cursor.expect(">")
    return name


def _read_text(cursor: Cursor, awaited: list[str]) -> Reading[str]:
    """A value that may mention its own closing tag, or lack it before an `awaited` key."""
    ends = (PARAMETER_END, *_LAST_LINES, *(f"\n{PARAMETER}{key}>" for key in awaited))
    pieces = []
    while True:
        pieces.append((yield from cursor.take_until(*ends)))
        if (yield from cursor.sees(END)):
            raise NoCallError
        if not (yield from cursor.take(PARAMETER_END)):
            return "".join(pieces)
        gap = yield from cursor.skip_space()
        if (yield from cursor.sees(PARAMETER, FUNCTION_END, *_CALL_ENDS)):
            return "".join(pieces).removesuffix("\n")
        pieces += [PARAMETER_END, gap]


def _write(calls: list[Function]) -> str:
    return "\n".join(map(_write_function, calls))


def _write_function(call: Function) -> str:
    values = (f"{PARAMETER}{k}>\n{as_text(v)}{VALUE_END}\n" for k, v in call["arguments"].items())
    return f"{OPEN}\n{FUNCTION}{call['name']}>\n{''.join(values)}{FUNCTION_END}\n{CLOSE}"


def _write_objects(calls: list[Function]) -> str:
    return "\n".join(f"{OPEN}\n{as_json(call)}\n{CLOSE}" for call in calls)


_MARKERS = {OPEN: OPENER, CLOSE: CLOSER}
_HEADS = (*(Head(f"{start} {FUNCTION}", ">") for start in (OPEN, OPENER, "")), *HEADS)
SYNTAX = Syntax(_MARKERS, _write, (OPEN, OPENER, FUNCTION), _read, (CLOSE, CLOSER), _HEADS)
JSON_SYNTAX = replace(SYNTAX, write=_write_objects, openers=(OPEN, OPENER))
