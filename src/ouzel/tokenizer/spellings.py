"""How each token is spelled: as a table while a vocabulary loads, and then packed."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_MAX_TOKENS = 1 << 22


class TokenIds(dict[str, int]):
    """Maps each spelling to its id. Further ids with the same spelling are kept in `repeats`."""

    def __init__(self, tokens: Iterable[tuple[str, int]] = ()) -> None:
        """Where `tokens` repeat a spelling, the last one encodes it, as in transformers."""
        self.repeats: dict[int, str] = {}
        self.added_repeats: dict[int, str] = {}  # the repeats that are added tokens
        for text, token in tokens:
            if self.get(text, token) != token:
                self.repeats[self[text]] = text
            self[text] = token

    def setdefault(self, text: str, token: int, /) -> int:
        """Enter an added token. As in `tokenizers`, a spelling that has an id keeps it."""
        if super().setdefault(text, token) != token:
            self.repeats[token] = self.added_repeats[token] = text
        return self[text]


def pack_spellings(ids: TokenIds) -> tuple[bytes, NDArray[np.uint32]]:
    """All spellings in UTF-8, in the order of their ids, and the offsets between them."""
    tokens = [*ids.repeats, *ids.values()]
    if min(tokens) < 0 or max(tokens) >= _MAX_TOKENS:
        raise ValueError(f"its ids are not all from 0 to {_MAX_TOKENS - 1}")
    spellings = [b""] * (max(tokens) + 1)  # ids may have gaps
    for token, text in zip(tokens, chain(ids.repeats.values(), ids), strict=True):
        spellings[token] = text.encode()
    packed = bytearray()
    for spelling in spellings:  # `join` would take 80 bytes for each
        packed += spelling
    return bytes(packed), np.cumsum([0, *map(len, spellings)], dtype=np.uint32)
