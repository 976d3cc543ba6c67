"""N-gram drafts (prompt lookup): copy what followed an earlier occurrence of the last tokens."""

import sys
from bisect import bisect_right

from ouzel.engine.speculation.estimates import AcceptanceRates

_SOUGHT = (12, 6, 3, 2)  # lengths of the ending that are looked for
# The longer a match, the likelier it goes on. From each of these lengths:
_LENGTHS = (2, 3, 4, 6, 9, 16, 32)
_PRIORS = (0.2, 0.3, 0.45, 0.6, 0.75, 0.85, 0.92)


class Ngrams:
    """Checks its guess at every token, drafted or not, so it learns acceptance rates for free."""

    def __init__(self, tokens: list[int]) -> None:
        """`tokens` is the sequence's own list, which grows."""
        self._tokens = tokens
        self._text = "".join(map(_letter, tokens))  # `rfind` searches this without an index
        self._source = self._matched = 0  # where to copy from, and the length of the match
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
        """The chance that each token of a draft is accepted, if those before it are."""
        lengths = range(self._matched, self._matched + most) if self._matched else ()
        return [self._rates.chances[_kind(length)] for length in lengths]

    def draft(self, count: int) -> list[int]:
        """The next `count` tokens. A copy that reaches the end of the text repeats itself."""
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
