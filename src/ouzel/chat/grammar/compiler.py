"""Hands grammars to llguidance, within limits. It is imported late: most runs never need it."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from ouzel.chat.calls.shapes import Schema
from ouzel.chat.grammar.effort import Effort, SchemaError
from ouzel.errors import one_line

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLParserLimits, LLTokenizer

# Forced text would have to be encoded, in the middle of a step. The model picks the tokens instead.
_HEADER = '%llguidance {"no_forcing": true}\n'

# The lexer makes its states as it meets them: for literal text, and for each counted character.
_BASE_STATES = 4_000
_MAX_STATES = 60_000

_BASE_BYTES = 12 << 20  # the parser's history, which grows by about 400 bytes a token
_BYTES_PER_STATE = 1_000
_BYTES_PER_CHARACTER = 200
_JSON_REGEX = re.compile(r"^L\d+: (/.*)", re.MULTILINE)


@dataclass(frozen=True)
class Grammar:
    lark: str
    effort: Effort

    @property
    def nbytes(self) -> int:
        """The most that one running constraint takes, for an answer of up to 30,000 tokens."""
        compiled = self._characters * _BYTES_PER_CHARACTER
        return _BASE_BYTES + compiled + self._states * _BYTES_PER_STATE + self.effort.parser_bytes

    def start(self, tokens: "LLTokenizer") -> "LLMatcher":
        from llguidance import LLMatcher

        return LLMatcher(tokens, _HEADER + self.lark, log_level=0, limits=self._limits())

    def start_on_bytes(self) -> "LLMatcher":
        """A matcher for which each byte is a token. The grammar must name no token id."""
        return self.start(_byte_tokens())

    def check(self) -> None:
        """Raise SchemaError if llguidance cannot compile the grammar."""
        from llguidance import LLMatcher

        if error := LLMatcher.validate_grammar(_HEADER + self.lark, limits=self._limits()):
            raise SchemaError(cause_of(error))

    def find_problem_at_start(self) -> str:
        """Why the grammar, which must name no token, fails at its first byte. Or else ""."""
        matcher = self.start_on_bytes()
        matcher.compute_bitmask()
        return cause_of(matcher.get_error())

    @property
    def _characters(self) -> int:
        """The grammar's length, counting a repeated regex once, as llguidance keeps it."""
        regexes = _JSON_REGEX.findall(self.lark)
        return len(self.lark) - sum(map(len, regexes)) + sum(map(len, set(regexes)))

    @property
    def _states(self) -> int:
        return min(_BASE_STATES + self._characters // 4 + self.effort.lexer_states, _MAX_STATES)

    def _limits(self) -> "LLParserLimits":
        from llguidance import LLParserLimits

        return LLParserLimits(
            max_items_in_row=10_000,
            max_lexer_states=self._states,
            max_grammar_size=100_000,
            precompute_large_lexemes=False,
            verbose_errors=False,
        )


def literal(value: object) -> str:
    """A value as JSON. For a string, that is also its Lark literal."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def builtin_json(schema: Schema) -> str:
    """The Lark expression that leaves one string or number to llguidance's own compiler."""
    return "%json " + json.dumps({"x-guidance": {"whitespace_flexible": False}, **schema})


@cache
def _byte_tokens() -> "LLTokenizer":
    from llguidance import LLTokenizer

    return LLTokenizer("byte", slices=[])


def cause_of(error: str) -> str:
    """One line from llguidance's message, which quotes the grammar and advises on its options."""
    error = re.split(r"\n +\d+ \||\n<non-verbose/>", error, maxsplit=1)[0]
    if "regex parse error" in error:
        return f"in a pattern or a length, {one_line(error.rpartition('error: ')[2])}"
    return one_line(re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", error))
