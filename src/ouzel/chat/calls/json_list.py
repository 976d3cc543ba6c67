"""Granite's calls, which any other model is told to write too: `<tool_call>[{"name": ...}]`."""

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import CLOSE, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import Head
from ouzel.chat.calls.syntax import FRAME, Calls, Function, Offer, Syntax, as_json
from ouzel.chat.calls.values import Literal, parse_value, read_members
from ouzel.chat.tools import ToolCall

OPENER, CLOSER = "<tool_call>", "</tool_call>"
HEADS = (Head(' "name" : "', '"'), Head(" 'name' : '", "'"))  # from the start of any member


def read_object(cursor: Cursor, offer: Offer) -> Reading[ToolCall]:
    """One call, as an object with a name and arguments."""
    yield from cursor.expect("{")
    members = yield from read_members(cursor, "{", depth=0)
    name = members.get("name")
    arguments = members.get("arguments", members.get("parameters")) or {}
    if isinstance(arguments, Literal) and arguments in ("null", "None"):
        arguments = {}
    elif isinstance(arguments, str):  # as in OpenAI's protocol
        arguments = parse_value(arguments)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict):
        raise NoCallError
    return ToolCall(name=str(name), arguments=typed(arguments, offer.shape(name)))


def _read(cursor: Cursor, offer: Offer) -> Calls:
    yield from cursor.expect(OPEN, OPENER)
    yield from cursor.skip_space()
    yield from cursor.take("[")
    yield from cursor.skip_space()
    while True:
        yield (yield from read_object(cursor, offer))
        yield from cursor.skip_space()
        yield from cursor.take(",")
        yield from cursor.skip_space()
        yield FRAME
        if not (yield from cursor.sees("{")):
            break
    yield from cursor.take("]")


def _write(calls: list[Function]) -> str:
    # Granite starts with the arguments, and forgets the name unless it has seen it come last.
    ordered = [{"arguments": call["arguments"], "name": call["name"]} for call in calls]
    return OPENER + as_json(ordered)  # shown its own marker, it writes no opener at all


_MARKERS = {OPEN: "<|tool_call|>", CLOSE: CLOSER}
SYNTAX = Syntax(_MARKERS, _write, (OPEN, OPENER), _read, (CLOSE, CLOSER), HEADS)
