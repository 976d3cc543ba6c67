"""A cursor for parsing text that is still arriving.

Readers are generators, which yield None when they need more text. So they are written as if the
text were whole, read it once, and find the same however it is split.
"""

import re
from collections.abc import Generator, Mapping
from typing import TypeVar

_T = TypeVar("_T")
Reading = Generator[None, None, _T]

# Marks: characters that stand for special tokens. Decoded text never holds these surrogates.
OPEN, CLOSE, QUOTE = "\ud800", "\ud801", "\ud802"
END = "\ud803"  # the model stopped of its own accord; no reader takes this
SPARE = ("\ud804", "\ud805", "\ud806", "\ud807")  # each syntax has its own names for these
BEGIN = "\ud808"  # the answer begins, or goes on after reasoning; for a syntax that lists it
MARKS = "".join([OPEN, CLOSE, QUOTE, END, *SPARE, BEGIN])

_SPACE = re.compile(r"\s*")
_OPENING_CHARACTERS = 1024  # more than a name and what leads to it


class NoCallError(Exception):
    """Text that began like a call is not one, or is beyond repair."""


class Cursor:
    def __init__(self, special_tokens: Mapping[str, str]) -> None:
        """`special_tokens` gives the text of the token that each mark stands for."""
        self._spellings = str.maketrans({**special_tokens, END: ""})
        self._text, self._at = "", 0
        self._taken: list[str] = []
        self._opening = ""

    @property
    def opening(self) -> str:
        """The start of all text since the last `release` or `anchor`, where a name may be."""
        return self._opening + self._text[self._at : self._at + _OPENING_CHARACTERS]

    def anchor(self) -> None:
        self._opening = ""

    def feed(self, text: str) -> None:
        self._text, self._at = self._text[self._at :] + text, 0

    def release(self) -> str:
        """Return and forget the text that has been taken since the last release."""
        taken, self._taken, self._opening = self._taken, [], ""
        return "".join(taken)

    def release_all(self) -> str:
        self._advance(len(self._text))
        return self.release()

    def sees(self, *literals: str) -> Reading[str]:
        """The literal that comes next, or "". None of them may begin another."""
        while not self._text.startswith(literals, self._at):
            rest = self._text[self._at : self._at + max(map(len, literals))]
            if not any(literal.startswith(rest) for literal in literals):
                return ""
            yield
        return next(literal for literal in literals if self._text.startswith(literal, self._at))

    def take(self, *literals: str) -> Reading[str]:
        """Like `sees`, and moves past it."""
        literal = yield from self.sees(*literals)
        self._advance(self._at + len(literal))
        return literal

    def expect(self, *literals: str) -> Reading[str]:
        if literal := (yield from self.take(*literals)):
            return literal
        raise NoCallError

    def peek(self, pattern: re.Pattern[str]) -> Reading[str]:
        """The longest match here, of a pattern that is short and matches all its own prefixes."""
        while (end := self._match_end(pattern)) == len(self._text):
            yield
        return self._text[self._at : end]

    def look_ahead(self, pattern: re.Pattern[str]) -> Reading[str]:
        """The first match from here on, of a pattern that matches END if nothing else."""
        while not (match := pattern.search(self._text, self._at)):
            yield
        return match[0]

    def take_run(self, run: re.Pattern[str]) -> Reading[str]:
        """Move past a run of some class of characters, which may be empty."""
        pieces = [self._advance(self._match_end(run))]
        while self._at == len(self._text):
            yield
            pieces.append(self._advance(self._match_end(run)))
        return "".join(pieces)

    def skip_space(self) -> Reading[str]:
        return self.take_run(_SPACE)

    def take_padded(self, literal: str) -> Reading[None]:
        """Move past white space, past `literal` if it comes next, and past white space again."""
        yield from self.skip_space()
        yield from self.take(literal)
        yield from self.skip_space()

    def take_word(self, run: re.Pattern[str]) -> Reading[str]:
        """Like `take_run`, and also moves past the white space on both sides."""
        yield from self.skip_space()
        word = yield from self.take_run(run)
        yield from self.skip_space()
        return word

    def expect_name(self, start: str, run: re.Pattern[str], end: str) -> Reading[str]:
        """Move past `start`, a name that is not empty, and `end`. Returns the name."""
        yield from self.expect(start)
        if not (name := (yield from self.take_run(run))):
            raise NoCallError
        yield from self.expect(end)
        return name

    def take_until(self, *ends: str) -> Reading[str]:
        """Move up to the first of `ends`, or to the end of the text."""
        ends = (*ends, END)
        initials = "".join(sorted({end[0] for end in ends}))
        run = re.compile(f"[^{re.escape(initials)}]*")
        pieces = [(yield from self.take_run(run))]
        while not (yield from self.sees(*ends)):
            pieces += [self._advance(self._at + 1), (yield from self.take_run(run))]
        return "".join(pieces)

    def _match_end(self, pattern: re.Pattern[str]) -> int:
        match = pattern.match(self._text, self._at)
        return match.end() if match else self._at

    def _advance(self, end: int) -> str:
        """Move to `end`, and return the text passed, with each mark as its token's text."""
        marked, self._at = self._text[self._at : end], end
        if len(self._opening) < _OPENING_CHARACTERS:
            self._opening += marked
        text = marked.translate(self._spellings)
        if text:
            self._taken.append(text)
        return text
