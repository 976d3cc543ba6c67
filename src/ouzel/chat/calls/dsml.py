"""DeepSeek V4's calls: tags as in XML, whose names begin with the marker DSML."""

import re
from contextlib import suppress
from typing import Any

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import Head
from ouzel.chat.calls.syntax import FRAME, Calls, Function, Offer, Syntax, as_json, as_text
from ouzel.chat.calls.values import parse_value, read_members
from ouzel.chat.tools import ToolCall

NAME = re.compile(rf'[^"\n{MARKS}]*')
TAG = f"<{OPEN}"
SECTION, SECTION_END = f"{TAG}tool_calls>", f"</{OPEN}tool_calls>"
INVOKE, INVOKE_END = f'{TAG}invoke name="', f"</{OPEN}invoke>"
PARAMETER, PARAMETER_END = f'{TAG}parameter name="', f"</{OPEN}parameter>"


def _read(cursor: Cursor, offer: Offer) -> Calls:
    if not (yield from cursor.take(SECTION)) and not (yield from cursor.sees(INVOKE)):
        yield from cursor.take(TAG)
        raise NoCallError
    yield from cursor.skip_space()
    while True:
        yield (yield from _read_invocation(cursor, offer))
        yield from cursor.skip_space()
        yield FRAME
        if not (yield from cursor.sees(INVOKE)):
            return


def _read_invocation(cursor: Cursor, offer: Offer) -> Reading[ToolCall]:
    name = yield from _read_name(cursor, INVOKE)
    shape, arguments = offer.shape(name), {}
    yield from cursor.expect(">")
    yield from cursor.skip_space()
    if (yield from cursor.take("{")):
        arguments = yield from read_members(cursor, "{")
        yield from cursor.skip_space()
    while (yield from cursor.sees(PARAMETER)):
        key = yield from _read_name(cursor, PARAMETER)
        arguments[key] = yield from _read_value(cursor)
        yield from cursor.skip_space()
    if not (yield from cursor.take(INVOKE_END)) and not (yield from cursor.sees(SECTION_END, END)):
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, shape))


def _read_name(cursor: Cursor, start: str) -> Reading[str]:
    yield from cursor.expect(start)
    if not (name := (yield from cursor.take_run(NAME))):
        raise NoCallError
    yield from cursor.expect('"')
    return name


def _read_value(cursor: Cursor) -> Reading[Any]:
    attribute = yield from cursor.expect(' string="true">', ' string="false">', ">")
    text = yield from cursor.take_until(PARAMETER_END)
    yield from cursor.expect(PARAMETER_END)
    if "false" in attribute:
        with suppress(NoCallError):
            return parse_value(text, depth=1)
    return text


def _write(calls: list[Function]) -> str:
    lines = [SECTION]
    for call in calls:
        lines.append(f'{INVOKE}{call["name"]}">')
        for key, value in call["arguments"].items():
            tag = f'{PARAMETER}{key}" string="{as_json(isinstance(value, str))}">'
            lines.append(tag + as_text(value) + PARAMETER_END)
        lines.append(INVOKE_END)
    return "\n".join([*lines, SECTION_END])


_HEADS = (Head(f"{SECTION} {INVOKE}", '"'), Head(INVOKE, '"'))
SYNTAX = Syntax({OPEN: "｜DSML｜"}, _write, (TAG,), _read, (SECTION_END, INVOKE_END), _HEADS)
