"""Drafts that copy what followed an earlier place where the text ended as it does now."""

import sys
from bisect import bisect_right

from ouzel.engine.speculation.acceptance import AcceptanceRates

_SOUGHT = (12, 6, 3, 2)  # lengths of the ending that are looked for
# The longer a match, the likelier it goes on. From each of these lengths:
_LENGTHS = (2, 3, 4, 6, 9, 16, 32)
_PRIORS = (0.2, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92)


class Ngrams:
    """It checks its guess at every token, drafted or not, so learning its odds costs nothing."""

    def __init__(self, tokens: list[int]) -> None:
        """`tokens` is the sequence's own list, which grows."""
        self._tokens = tokens
        self._text = "".join(map(_letter, tokens))  # a search of it needs no index, so no memory
        self._source = self._matched = 0  # where the next token is copied from, after so many
        self._rates = AcceptanceRates(_PRIORS)
        self._search()

    def catch_up(self) -> None:
        for token in self._tokens[len(self._text) :]:
            self._text += _letter(token)
            if self._matched:
                is_right = self._tokens[self._source] == token
                self._rates.record(_kind(self._matched), is_right)
                self._source, self._matched = self._source + 1, is_right * (self._matched + 1)
            self._search()

    def chances(self, most: int) -> list[float]:
        """Of each token of a draft, if those before it are right."""
        lengths = range(self._matched, self._matched + most) if self._matched else ()
        return [self._rates.chances[_kind(length)] for length in lengths]

    def draft(self, count: int) -> list[int]:
        """A copy that reaches the end goes on by copying itself."""
        period = self._tokens[self._source : self._source + count]
        return [period[index % len(period)] for index in range(count)]

    def _search(self) -> None:
        text, end = self._text, len(self._text)
        for length in _SOUGHT:
            if self._matched < length < end and (at := text.rfind(text[-length:], 0, -1)) >= 0:
                source, most = at + length, min(at + length, _LENGTHS[-1])
                while length < most and text[source - length - 1] == text[end - length - 1]:
                    length += 1
                self._source, self._matched = source, length
                return


def _letter(token: int) -> str:
    return chr(token % sys.maxunicode)


def _kind(matched: int) -> int:
    return bisect_right(_LENGTHS, matched) - 1
