"""Reads a call's arguments, and gives them the types that the tool's schema asks for.

Besides JSON it reads Gemma's variant, and models' mistakes: Python's quotes, and missing ends.
"""

import json
import re
import sys
from contextlib import suppress
from typing import Any

from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, QUOTE, Cursor, NoCallError, Reading
from ouzel.chat.calls.shapes import KEYWORDS, Schema, ValueShape, listed_values, type_of, types_of

MAX_DEPTH = 48  # the call must still be accepted when it comes back inside a message
SPELLED_QUOTE = '<|"|>'
PYTHON_ESCAPE = re.compile(
    r"""\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[bfnrt"'/\\])"""
)

_QUOTES = (QUOTE, SPELLED_QUOTE, '"', "'")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_OUTER_ENDS = ("}", "]", "</tool_call>", OPEN, CLOSE, END)  # each closes whatever is still open
_KEY = re.compile(rf"[^:=,{{}}\[\]\n{MARKS}]*")
_NEXT_KEY = re.compile(rf""",[\w\s"'${QUOTE}.-]{{0,64}}[:=]?""")
_LITERAL = re.compile(
    r"true|false|null|True|False|None|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
)
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[bfnrt"'/\\])""")
_LETTER = re.compile(r"[^\W\d]?")
_QUOTE_OR_END = re.compile(f"[{QUOTE}{OPEN}{END}]")
_BARE_KEY = re.compile(r",[^\W\d]\w*:")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_VALUE_ENDS = ("\n</parameter>", "</parameter>\n", "</arg_value>")  # bare text cannot hold these
_MAX_DIGITS = 600  # Python can be set to convert no more than 640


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


def read_arguments(
    cursor: Cursor, brackets: str = "{", escapes: re.Pattern[str] = _ESCAPE
) -> Reading[dict[str, Any] | None]:
    """A call's arguments as one object, or None if none of the opening `brackets` comes next."""
    yield from cursor.skip_space()
    bracket = yield from cursor.take(*brackets)
    arguments = (yield from read_members(cursor, bracket, 1, escapes)) if bracket else None
    yield from cursor.skip_space()
    return arguments


def read_value(
    cursor: Cursor, closer: str = "]", depth: int = 0, escapes: re.Pattern[str] = _ESCAPE
) -> Reading[Any]:
    """A string, a `Literal`, a list or a dict, inside brackets that end with `closer`."""
    yield from cursor.skip_space()
    if (yield from cursor.take(QUOTE)):
        return (yield from _read_marked_string(cursor, depth))
    if quote := (yield from cursor.take(*_QUOTES)):
        return (yield from _read_string(cursor, quote, escapes))
    if opener := (yield from cursor.take("{", "[")):
        return (yield from read_members(cursor, opener, depth + 1, escapes))
    return (yield from _read_bare(cursor, closer))


def read_members(
    cursor: Cursor, opener: str, depth: int = 1, escapes: re.Pattern[str] = _ESCAPE
) -> Reading[Any]:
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
            members.append((yield from read_value(cursor, closer, depth, escapes)))
        else:
            key = yield from _read_key(cursor)
            members.append((key, (yield from read_value(cursor, closer, depth, escapes))))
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
    """A string after Gemma's quote token. Gemma may forget to close the last one of a call."""
    text = yield from cursor.take_until(QUOTE, OPEN, CLOSE)
    if (yield from cursor.sees(OPEN)) or (yield from cursor.look_ahead(_QUOTE_OR_END)) == QUOTE:
        return text + (yield from _read_string(cursor, QUOTE))
    body = re.sub(rf"[}}\]]{{1,{depth}}}\s*\Z", "", text)
    is_half = body == text and (yield from cursor.sees(END))
    if is_half or _BARE_KEY.search(body):  # or it was not the last
        raise NoCallError
    return body


def _read_string(cursor: Cursor, quote: str, escapes: re.Pattern[str] = _ESCAPE) -> Reading[str]:
    """A string after its `quote`. An unfinished one is refused: no tool may run on half of it."""
    if quote in (QUOTE, SPELLED_QUOTE):  # nothing is escaped between these
        text = yield from cursor.take_until(quote)
        yield from cursor.expect(quote)
        return text
    pieces = [(yield from cursor.take_until(quote, QUOTE, "\\"))]
    while True:
        if (sign := (yield from cursor.expect(quote, QUOTE, "\\"))) == "\\":
            sign += yield from cursor.take("\\", quote, QUOTE)  # these do not end it
        elif sign != "'" or not (yield from cursor.peek(_LETTER)):  # nor does that of "it's"
            break
        pieces += [sign, (yield from cursor.take_until(quote, QUOTE, "\\"))]
    text = escapes.sub(_unescape, "".join(pieces))
    # This joins pairs of surrogates, and replaces those that are alone.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[0] in "xuU" else _ESCAPED.get(code, code)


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


def typed(value: Any, shape: ValueShape, depth: int = 0) -> Any:
    """Convert a value from `read_value` to the types of its schema. A valid one is kept."""
    match value:
        case dict():
            return {key: typed(item, shape.member(key), depth + 1) for key, item in value.items()}
        case list():
            item_shape = shape.item()
            return [typed(item, item_shape, depth + 1) for item in value]
        case Literal():
            scalar = _scalar(value, shape)
            fits = scalar is None or type_of(scalar) in shape.types
            return scalar if fits or "string" not in shape.types else str(value)
    return value if "string" in shape.types else from_text(value, shape, depth)


def from_text(text: str, shape: ValueShape, depth: int = 0) -> Any:
    """The value that bare text spells, if the schema allows one of its type. Or else the text."""
    if any(text in (listed_values(branch) or ()) for branch in shape.branches):
        return text
    with suppress(NoCallError, ValueError):
        value = parse_value(text, depth)
        if isinstance(value, Literal):
            scalar = _scalar(value, shape)
            return scalar if type_of(scalar) in shape.types else text
        if not isinstance(value, str) and type_of(value) in shape.types:
            if "string" in shape.types:
                json.loads(text)  # where text is allowed too, "[draft]" is text
            return typed(value, shape, depth)
    return text


def from_bare(text: str, shape: ValueShape, *, is_enforced: bool) -> Any:
    """The value of an argument that is written as bare text between tags."""
    if is_enforced and not is_bare(shape) and text.lstrip().startswith('"'):
        with suppress(NoCallError):
            return parse_value(text)
    return from_text(text, shape, depth=1)


def is_bare(shape: ValueShape) -> bool:
    """Whether a grammar can enforce this value as bare text. Any other it enforces as JSON."""
    return shape.is_exact and all(map(_is_bare, shape.branches))


def _is_bare(schema: Schema) -> bool:
    keywords = (KEYWORDS & schema.keys()) - {"type"}
    if (values := listed_values(schema)) is None:
        is_simple = types_of(schema) <= {"string", "boolean", "null"}
        return is_simple and keywords <= {"minLength", "maxLength"}
    words = (value for value in values if value is not None)
    return len(keywords) == 1 and all(
        isinstance(word, str) and not any(end in word for end in _VALUE_ENDS) for word in words
    )


def _scalar(word: str, shape: ValueShape) -> bool | int | float | None:
    if word in _WORDS:
        return _WORDS[word]
    if word.lstrip("-").isdigit() and len(word) <= _MAX_DIGITS:
        return int(word)
    number = max(-sys.float_info.max, min(float(word), sys.float_info.max))  # JSON has no infinity
    return int(number) if number.is_integer() and "number" not in shape.types else number
