"""Gemma's calls: `<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>`."""

import re

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import (
    BEGIN,
    CLOSE,
    END,
    MARKS,
    OPEN,
    QUOTE,
    Cursor,
    NoCallError,
    Reading,
)
from ouzel.chat.calls.names import SPACES, Head
from ouzel.chat.calls.syntax import Calls, Function, Offer, Syntax, as_json
from ouzel.chat.calls.values import SPELLED_QUOTE, read_members
from ouzel.chat.tools import ToolCall

NAME = re.compile(rf"[^\s{{(<{MARKS}]*")

OPENER, CLOSER, KEYWORD = "<|tool_call>", "<tool_call|>", "call:"
BARE_OPENER = BEGIN + KEYWORD  # right after its reasoning, the model may leave the marker out


def _read(cursor: Cursor, offer: Offer) -> Calls:
    is_bare = (yield from cursor.expect(OPEN, OPENER, BEGIN)) == BEGIN
    yield (yield from _read_call(cursor, offer, is_bare=is_bare))
    # It may leave the next call's marker out too. A grammar would not have guided that call.
    while not offer.is_guided and (yield from cursor.sees(KEYWORD)):
        yield (yield from _read_call(cursor, offer, is_bare=True))


def _read_call(cursor: Cursor, offer: Offer, *, is_bare: bool) -> Reading[ToolCall]:
    yield from cursor.skip_space()
    yield from cursor.expect(KEYWORD)
    yield from cursor.skip_space()
    name = yield from cursor.take_run(NAME)
    yield from cursor.skip_space()
    bracket = yield from cursor.take("{", "(")
    arguments = (yield from read_members(cursor, bracket)) if bracket else {}
    yield from cursor.skip_space()
    # Anything else here means that the arguments were misread, and ended too soon.
    is_over = (yield from cursor.take(CLOSE, CLOSER)) or (yield from cursor.sees(OPEN, BEGIN, END))
    if not name or not is_over or (is_bare and not bracket):
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, offer.shape(name)))


def _write(calls: list[Function]) -> str:
    return "".join(f"{OPEN}call:{c['name']}{_write_value(c['arguments'])}{CLOSE}" for c in calls)


def _write_value(value: object) -> str:
    match value:
        case str():
            return QUOTE + value + QUOTE
        case list():
            return f"[{','.join(map(_write_value, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_write_value(v)}" for key, v in value.items()) + "}"
    return as_json(value)


SYNTAX = Syntax(
    {OPEN: OPENER, CLOSE: CLOSER, QUOTE: SPELLED_QUOTE, BEGIN: ""},
    _write,
    (OPEN, OPENER, BARE_OPENER),
    _read,
    (CLOSE, CLOSER),
    tuple(Head(f"{start} {KEYWORD} ", f"{SPACES}{{(<{CLOSE}{END}") for start in (OPEN, OPENER)),
)
