"""Reads JSON, Gemma's variant of it, and what models drift into: Python's quotes, missing ends."""

import re
from typing import Any

from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, QUOTE, Cursor, NoCallError, Reading

MAX_DEPTH = 48  # the call must still be accepted when it comes back inside a message
SPELLED_QUOTE = '<|"|>'

_QUOTES = (QUOTE, SPELLED_QUOTE, '"', "'")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_OUTER_ENDS = ("}", "]", "</tool_call>", OPEN, CLOSE, END)  # each closes whatever is still open
_KEY = re.compile(rf"[^:=,{{}}\[\]\n{MARKS}]*")
_NEXT_KEY = re.compile(rf""",[\w\s"'${QUOTE}.-]{{0,64}}[:=]?""")
_LITERAL = re.compile(
    r"true|false|null|True|False|None|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
)
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[bfnrt"'/\\])""")
_QUOTE_OR_END = re.compile(f"[{QUOTE}{OPEN}{END}]")
_BARE_KEY = re.compile(r",[^\W\d]\w*:")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Literal(str):
    """A number, a truth value or null, as it was written. The schema may want it as text."""


def parse_value(text: str, depth: int = 0) -> Any:
    """The value that is all of `text`. Raises NoCallError if there is none."""
    cursor = Cursor({})
    cursor.feed(text + END)
    try:
        next(read_value(cursor, depth=depth))  # with the end in sight it never waits
    except StopIteration as finished:
        cursor.release()
        if not cursor.release_all().strip():
            return finished.value
    raise NoCallError


def read_value(cursor: Cursor, closer: str = "]", depth: int = 0) -> Reading[Any]:
    """A string, a `Literal`, a list or a dict, inside brackets that end with `closer`."""
    yield from cursor.skip_space()
    if (yield from cursor.take(QUOTE)):
        return (yield from _read_marked_string(cursor, depth))
    if quote := (yield from cursor.take(*_QUOTES)):
        return (yield from _read_string(cursor, quote))
    if opener := (yield from cursor.take("{", "[")):
        return (yield from read_members(cursor, opener, depth + 1))
    return (yield from _read_bare(cursor, closer))


def read_members(cursor: Cursor, opener: str, depth: int = 1) -> Reading[Any]:
    """The list or dict whose `opener` has been taken. At depth 0 it is a call, with its name."""
    if depth > MAX_DEPTH:
        raise NoCallError
    closer = _CLOSERS[opener]
    members: list[Any] = []
    while True:
        if not depth:
            cursor.anchor()
        if (yield from _take_end(cursor, closer)):
            break
        if opener == "[":
            members.append((yield from read_value(cursor, closer, depth)))
        else:
            key = yield from _read_key(cursor)
            members.append((key, (yield from read_value(cursor, closer, depth))))
        if (yield from _take_end(cursor, closer)):
            break
        yield from cursor.expect(",")
    return members if opener == "[" else dict(members)


def _take_end(cursor: Cursor, closer: str) -> Reading[bool]:
    yield from cursor.skip_space()
    return bool((yield from cursor.take(closer)) or (yield from cursor.sees(*_OUTER_ENDS)))


def _read_key(cursor: Cursor) -> Reading[str]:
    if quote := (yield from cursor.take(*_QUOTES)):
        key = yield from _read_string(cursor, quote)
        yield from cursor.skip_space()
    else:
        key = (yield from cursor.take_run(_KEY)).strip()
    yield from cursor.expect(":", "=")
    return key


def _read_marked_string(cursor: Cursor, depth: int) -> Reading[str]:
    """Gemma forgets to close the last string of a call, and goes on to the call's brackets."""
    text = yield from cursor.take_until(QUOTE, OPEN, CLOSE)
    if (yield from cursor.sees(OPEN)) or (yield from cursor.look_ahead(_QUOTE_OR_END)) == QUOTE:
        return text + (yield from _read_string(cursor, QUOTE))
    body = re.sub(rf"[}}\]]{{1,{depth}}}\s*\Z", "", text)
    is_half = body == text and (yield from cursor.sees(END))
    if is_half or _BARE_KEY.search(body):  # or it was not the last
        raise NoCallError
    return body


def _read_string(cursor: Cursor, quote: str) -> Reading[str]:
    """One that never ends is beyond repair: a tool must not be run on half of its text."""
    if quote in (QUOTE, SPELLED_QUOTE):  # nothing is escaped between these
        text = yield from cursor.take_until(quote)
        yield from cursor.expect(quote)
        return text
    pieces = [(yield from cursor.take_until(quote, QUOTE, "\\"))]
    while (yield from cursor.expect(quote, QUOTE, "\\")) == "\\":
        pieces += ["\\", (yield from cursor.take_character())]
        pieces.append((yield from cursor.take_until(quote, QUOTE, "\\")))
    text = _ESCAPE.sub(_unescape, "".join(pieces))
    # This joins pairs of surrogates, and replaces those that are alone.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[0] == "u" else _ESCAPED.get(code, code)


def _read_bare(cursor: Cursor, closer: str) -> Reading[str]:
    """A literal, or else a string that lacks its opening quote or both."""
    ends = (",", "{", "[", closer, QUOTE, *_OUTER_ENDS)
    pieces = [(yield from cursor.take_until(*ends))]
    if _LITERAL.fullmatch(word := pieces[0].strip()) and not (yield from cursor.sees(QUOTE)):
        return Literal(word)
    open_brackets = 0
    while not (yield from cursor.take(QUOTE)):
        end = yield from cursor.sees(*ends)
        if end in ("{", "["):
            open_brackets += 1
        elif end in ("}", "]") and open_brackets:
            open_brackets -= 1
        elif end != "," or not (open_brackets or (yield from _is_comma_text(cursor, closer))):
            if end == END or not (text := "".join(pieces).strip()):
                raise NoCallError
            return text
        pieces += [(yield from cursor.take(end)), (yield from cursor.take_until(*ends))]
    return "".join(pieces)


def _is_comma_text(cursor: Cursor, closer: str) -> Reading[bool]:
    """Among keys, a comma ends a bare string only if another key follows."""
    return closer != "]" and not (yield from cursor.peek(_NEXT_KEY)).endswith((":", "="))
