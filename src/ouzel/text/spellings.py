"""How each token is spelled, packed into arrays. A dictionary needs ten times the memory."""

from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

_MAX_TOKENS = 1 << 22


class TokenIds(dict[str, int]):
    """From a spelling to the id that encodes it. Other ids of that spelling are kept, to decode."""

    def __init__(self, tokens: Iterable[tuple[str, int]] = ()) -> None:
        """Where `tokens` repeat a spelling, the last one encodes it, as in transformers."""
        self.repeats: dict[int, str] = {}
        self.added_repeats: dict[int, str] = {}  # like every added token, these are plain text
        for text, token in tokens:
            if self.get(text, token) != token:
                self.repeats[self[text]] = text
            self[text] = token

    def setdefault(self, text: str, token: int, /) -> int:
        """Enter an added token. As in `tokenizers`, a spelling that has an id keeps it."""
        if super().setdefault(text, token) != token:
            self.repeats[token] = self.added_repeats[token] = text
        return self[text]


class Spellings:
    """From a token to its spelling, in UTF-8."""

    def __init__(self, ids: TokenIds) -> None:
        tokens = [*ids.repeats, *ids.values()]
        self.size = max(tokens) + 1  # ids may have gaps
        if min(tokens) < 0 or self.size > _MAX_TOKENS:
            raise ValueError(f"its ids are not all from 0 to {_MAX_TOKENS - 1}")
        spellings = [b""] * self.size
        for token, text in zip(tokens, [*ids.repeats.values(), *ids], strict=True):
            spellings[token] = text.encode()
        packed = bytearray()
        for spelling in spellings:  # `join` would take 80 bytes for each
            packed += spelling
        self._packed = bytes(packed)
        # Views give plain integers, far faster than indexing an array does.
        self._offsets = np.cumsum([0, *map(len, spellings)], dtype=np.uint32).data

    def __getitem__(self, token: int) -> bytes:
        return self._packed[self._offsets[token] : self._offsets[token + 1]]


class Lexicon:
    """From a spelling to its token, by the spellings' hashes in order."""

    def __init__(self, spellings: Spellings, left_out: Iterable[int]) -> None:
        tokens = np.delete(np.arange(spellings.size, dtype=np.uint32), list(left_out))
        hashes = np.fromiter((hash(spellings[token]) for token in tokens.data), np.int64)
        order = np.argsort(hashes)
        self._spellings = spellings
        self._hashes, self._tokens = hashes[order].data, tokens[order].data

    def find(self, spelling: bytes) -> int | None:
        wanted = hash(spelling)
        place = bisect_left(self._hashes, wanted)
        while place < len(self._hashes) and self._hashes[place] == wanted:
            if self._spellings[token := self._tokens[place]] == spelling:
                return token
            place += 1
        return None
