"""A BPE vocabulary, packed into arrays: how each token is spelled, and how letters join.

Tokens are spelled in one of two ways. A byte-level vocabulary has a letter for each byte. The other
kind has characters for letters, "▁" for a space, and tokens such as "<0xF0>" for the bytes of the
characters that it lacks.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ouzel.text.merges import Merges

SPACE = "▁"

_MAX_TOKENS = 1 << 22
_FALLBACK_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}

# Byte-level vocabularies spell a visible Latin-1 byte as itself, and the others from U+0100 on.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_INVISIBLE_BYTES, start=0x100))


class Vocabulary:
    def __init__(
        self, ids: Mapping[str, int], merges: Merges, *, byte_level: bool, prefers_whole_words: bool
    ) -> None:
        """With `prefers_whole_words`, a word that is a token skips the merges."""
        self.size = max(ids.values()) + 1  # ids may have gaps
        if min(ids.values()) < 0 or self.size > _MAX_TOKENS:
            raise ValueError(f"its ids are not all from 0 to {_MAX_TOKENS - 1}")
        spellings = [b""] * self.size
        for text, token in ids.items():
            spellings[token] = text.encode()
        self._spellings = bytearray()
        for spelling in spellings:  # `join` would take 80 bytes for each
            self._spellings += spelling
        self._offsets = np.cumsum([0, *map(len, spellings)], dtype=np.uint32).data
        self._merges = merges
        self._byte_level = byte_level
        self._whole_words = ids if prefers_whole_words else {}
        # A pattern for where text can be cut without changing its tokens, if words are not split.
        self.word_start = None if byte_level or prefers_whole_words else _word_start(ids)

    def spelling(self, token: int) -> str:
        if token >= self.size:
            return ""
        return self._spellings[self._offsets[token] : self._offsets[token + 1]].decode()

    def token_bytes(self, token: int) -> bytes:
        spelling = self.spelling(token)
        if not self._byte_level:
            return _FALLBACK_BYTES.get(spelling) or spelling.replace(SPACE, " ").encode()
        try:
            return spelling.translate(_TO_LATIN_1).encode("latin-1")
        except UnicodeEncodeError:  # a word that was put into the vocabulary as plain text
            return spelling.encode()

    def join(self, letters: Sequence[int]) -> list[int]:
        """The tokens of one word."""
        if (
            self._whole_words
            and (word := "".join(map(self.spelling, letters))) in self._whole_words
        ):
            return [self._whole_words[word]]
        return self._merges.apply(letters)


def alphabet(ids: Mapping[str, int], more: Iterable[str]) -> dict[str, int]:
    """The tokens that text is spelled in before any merge, and those of `more` that exist."""
    letters = {text: token for text, token in ids.items() if len(text) == 1}
    return letters | {text: ids[text] for text in (*_FALLBACK_BYTES, *more) if text in ids}


def _word_start(spellings: Iterable[str]) -> str:
    """No merge joins a space to the character before it, unless some token has the two in a row."""
    spaced = (spelling for spelling in spellings if SPACE in spelling[1:])
    joining = {SPACE}.union(*map(re.compile(f"(?s).(?={SPACE})").findall, spaced))
    escaped = "".join(rf"\x{{{ord(character):X}}}" for character in sorted(joining))
    return f"(?<![{escaped}]){SPACE}"
