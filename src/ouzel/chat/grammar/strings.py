"""The Lark expression for a JSON string, by its length, patterns and format."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ouzel.chat.calls.shapes import Schema
from ouzel.chat.grammar.compiler import Grammar, builtin_json, literal
from ouzel.chat.grammar.effort import COMPILATION_STEPS, Effort, SchemaError, UnsatisfiableError
from ouzel.errors import quote

_PLAIN = r'[^"\\\x00-\x1f\x7f]'
_ESCAPE = r'\\["\\bfnrt]'  # the characters that have no other usual spelling
_UNICODE = (
    r"\\u(?i:[0-9a-cef][0-9a-f]{3}|d[0-7][0-9a-f]{2}|d[89ab][0-9a-f]{2}\\(?-i:u)d[c-f][0-9a-f]{2})"
)
_CHARACTER = rf"({_PLAIN}|{_ESCAPE}|\\\/|{_UNICODE})"
_PATTERN_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?[a-z]*:|.", re.DOTALL)

_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DATE = (
    r"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])-"
    r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    rf"|(\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
)
_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_MINUTE}:[0-5]\d(\.\d{{1,9}})?([Zz]|[+-]{_MINUTE})"
_UUID = "^(?i:.{{14}}{version}...-[89ab].*)$"
_BASE64 = "^({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?$"

# Each format, as a schema for llguidance. Its own dates have a 29 February in every year.
_FORMATS: dict[str, Schema] = {
    **{n: {"format": n} for n in ("duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")},
    **{f"uuid{n}": {"format": "uuid", "pattern": _UUID.format(version=n)} for n in range(1, 9)},
    **{name: {"pattern": _BASE64.format("[A-Za-z0-9+/]")} for name in ("base64", "byte")},
    "base64url": {"pattern": _BASE64.format("[A-Za-z0-9_-]")},
    "date": {"pattern": f"^{_DATE}$"},
    "time": {"pattern": f"^{_TIME}$"},
    "date-time": {"pattern": f"^{_DATE}[Tt]{_TIME}$"},
    "fraction": {"pattern": r"^-?\d+(\.\d+|/[1-9]\d*)?$"},
    "ipvanyaddress": {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]},
}


class Strings:
    """Its methods take `parts`: schemas without unions, all of which a string must follow."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._problems: dict[str, str] = {}  # by expression
        self._matcher = lru_cache(maxsize=8)(lambda rule: self._grammar(rule).start_on_bytes())

    def expression(self, parts: Sequence[Schema]) -> str:
        least, most = _lengths(parts)
        if most is not None and least > most:
            raise UnsatisfiableError("its minLength is over its maxLength")
        if not (demands := _demands(parts)):
            return f'/"{_CHARACTER}{_repeats(parts)}"/'
        lengths = {"minLength": least} | ({} if most is None else {"maxLength": most})
        return self._checked(builtin_json({"type": "string", **lengths, "allOf": demands}))

    def excluding(self, parts: Sequence[Schema], texts: list[str], patterns: list[str]) -> str:
        """The expression for strings that are none of `texts`, and match none of `patterns`."""
        texts = [text for text in texts if self.allows(parts, text)]
        if not texts and not patterns:
            return self.expression(parts)
        demands = _demands(parts)
        if any(demand.keys() != {"pattern"} for demand in demands):
            raise SchemaError("its keys have a format, and some have schemas of their own")
        # Each string has one spelling here, and where patterns read it, that has no escapes.
        character = _PLAIN if demands or patterns else f"({_PLAIN}|{_ESCAPE})"
        terms = [f'/"{character}{_repeats(parts)}"/', *(_search(d["pattern"]) for d in demands)]
        others = [*map(json_literal, texts), *map(_search, patterns)]
        return self._checked(f"{' & '.join(terms)} & ~({' | '.join(others)})")

    def allows(self, parts: Sequence[Schema], text: str) -> bool:
        least, most = _lengths(parts)
        if len(text) < least or (most is not None and len(text) > most):
            return False
        try:
            rule = self.expression(parts) if _demands(parts) else None
        except UnsatisfiableError:
            return False
        self._effort.add_steps(1 + len(text) / 16 if rule else 0)
        written = list(literal(text).encode())
        return not rule or self._matcher(rule).validate_tokens(written) == len(written)

    def check_disjoint(self, patterns: list[str]) -> None:
        """Raise SchemaError if a key can match two of them."""
        self._checked(builtin_json({"patternProperties": dict.fromkeys(patterns, True)}))

    def _checked(self, expression: str) -> str:
        if expression not in self._problems:
            self._effort.add_steps(COMPILATION_STEPS)
            self._problems[expression] = self._grammar(expression).find_problem_at_start()
        if re.search("Unsatisfiable|NoExtension", problem := self._problems[expression]):
            raise UnsatisfiableError("no string has its length, pattern and format")
        if problem:
            raise SchemaError(problem)
        return expression

    def _grammar(self, expression: str) -> Grammar:
        name = "text" if expression.startswith("%") else "TEXT"
        return Grammar(f"start: {name}\n{name}: {expression}", self._effort)


def json_literal(value: object) -> str:
    """The Lark literal that matches a value's JSON."""
    return literal(literal(value))


def unquoted_text(parts: Sequence[Schema]) -> str:
    """The Lark expression for any text whose length these schemas allow."""
    return f"/(?s:.{_repeats(parts)})/"


def single_quoted_text(parts: Sequence[Schema]) -> str:
    """The same, as a string of Python's in single quotes. It may hold line breaks as they are."""
    return rf"/'([^'\\]|\\'|{_ESCAPE}){_repeats(parts)}'/"


def _lengths(parts: Sequence[Schema]) -> tuple[int, int | None]:
    most = min((part["maxLength"] for part in parts if "maxLength" in part), default=None)
    return max((part.get("minLength", 0) for part in parts), default=0), most


def _repeats(parts: Sequence[Schema]) -> str:
    least, most = _lengths(parts)
    return f"{{{least},{'' if most is None else most}}}"


def _demands(parts: Sequence[Schema]) -> list[Schema]:
    """Patterns and formats. Zod gives formats names of its own, and spells them out in patterns."""
    patterns: list[Schema] = [{"pattern": part["pattern"]} for part in parts if "pattern" in part]
    formats = []
    for name in (part["format"] for part in parts if "format" in part):
        if isinstance(name, str) and name in _FORMATS:
            formats.append(_FORMATS[name])
        elif not patterns:
            raise SchemaError(f"it has the unknown format {quote(name)}", "give a pattern for it")
    return patterns + formats


def _search(pattern: str) -> str:
    """The regex of JSON strings that contain a match. Lark's regexes must match a whole text."""
    from llguidance import regex_to_lark

    pattern = re.sub(r"(?s)\A\(\?([a-z]+)\)(.*)", r"(?\1:\2)", pattern)  # (?i)a is (?i:a)
    return f'/"({regex_to_lark(_without_anchors(_PATTERN_PIECE.findall(pattern)), "dw")})"/'


def _without_anchors(pattern: list[str]) -> str:
    """Rewrite a pattern to match whole texts: drop each ^ and $, and put .* where there is none."""
    choices, depth = [list[list[str]]()], 0  # of items: a group with all its pieces, or one piece
    for piece in pattern:
        if depth:
            choices[-1][-1].append(piece)
        elif piece == "|":
            choices.append([])
        else:
            choices[-1].append([piece])
        depth += (piece[0] == "(") - (piece == ")")
    written = []
    for items in choices:
        match items:
            case [[opener, *inside, ")"]]:
                written.append(f"{opener}{_without_anchors(inside)})")
            case _:
                items = items[1:] if items[:1] == [["^"]] else [["(?s:.*)"], *items]
                items = items[:-1] if items[-1:] == [["$"]] else [*items, ["(?s:.*)"]]
                written.append("".join(map("".join, items)))
    return "|".join(written)
