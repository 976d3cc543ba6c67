"""Collects the rules of a grammar, in llguidance's variant of Lark."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ouzel.chat.calls.cursor import MARKS
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.compiler import Grammar, literal
from ouzel.chat.grammar.effort import SchemaError
from ouzel.chat.grammar.schemas import Schemas
from ouzel.errors import quote

TEXT = "/(?s:.*)/"  # any text, but no special token
PADDING = r"/[ \n]{1,4}/?"

_MAX_CHARACTERS = 400_000
_MARK = re.compile(f"([{MARKS}])")


class ToolSchema(NamedTuple):
    name: str
    schema: dict[str, Any]  # of an object: its arguments
    shape: ValueShape  # the same, as the parser sees it

    def name_within(self, pattern: re.Pattern[str]) -> str:
        """The name, which must be one that the parser's `pattern` reads whole."""
        if not pattern.fullmatch(self.name):
            raise SchemaError(f"this model cannot write the name {quote(self.name)}")
        return self.name


class GrammarBuilder:
    def __init__(self, spellings: Mapping[str, str], ids: Mapping[str, int]) -> None:
        """For each mark, the text of its special token, and its id if the vocabulary has it."""
        self.schemas = Schemas()
        self.special_tokens = {mark: token(id) for mark, id in ids.items()}
        self._spellings = {ord(mark): text for mark, text in spellings.items() if mark not in ids}
        self._lines: list[str] = []
        self._names: dict[str, str] = {}
        self._characters = 0

    def grammar(self, start: str) -> Grammar:
        lark = "\n".join([f"start: {start}", *self._lines])
        return Grammar(lark, self.schemas.effort)

    def rule(self, body: str) -> str:
        """A name for an expression."""
        return self._name("rule", body)

    def one_of(self, choices: Iterable[str]) -> str:
        return self.rule(either(map(self.rule, choices)))

    def lexeme(self, body: str) -> str:
        """A name for a regular expression, which is matched in one piece."""
        return self._name("LEXEME", body)

    def text_through(self, end: str, text: str = TEXT) -> str:
        """What `text` matches, up to and with the first `end`. Free text cannot run past it."""
        return self._name("through", f"{text} {literal(end)}", "[lazy]")

    def json(self, schema: CleanSchema) -> str:
        return self.rule(self.schemas.as_json(schema))

    def written(self, text: str) -> str:
        """The expression for fixed text. A mark is its special token, if the vocabulary has it."""
        parts = filter(None, _MARK.split(text.translate(self._spellings)))
        return " ".join(self.special_tokens.get(part) or literal(part) for part in parts)

    def ended(self, text: str, end: str) -> str:
        """What the expression `text` matches, and then the first `end`, which may have marks.

        The lexer is greedy, so the part of `end` before any special token joins the lexeme.
        """
        plain, *rest = _MARK.split(end.translate(self._spellings))
        if not rest:
            text = f"({text} & ~({TEXT} {literal(plain)} {TEXT}))"
        lexeme = self.lexeme(f"{text} {literal(plain)}") if plain else text
        return f"{lexeme} {self.written(''.join(rest))}"

    def _name(self, kind: str, body: str, options: str = "") -> str:
        if (key := f"{kind}: {body}") not in self._names:
            self._characters += len(body)
            if self._characters > _MAX_CHARACTERS:
                raise SchemaError(f"the grammar would take over {_MAX_CHARACTERS:,} characters")
            self._names[key] = f"{kind}_{len(self._names)}"
            self._lines.append(f"{self._names[key]}{options}: {body}")
        return self._names[key]


def token(id: int) -> str:
    return f"<[{id}]>"


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(choices)})"
