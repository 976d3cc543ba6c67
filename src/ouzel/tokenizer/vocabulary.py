"""A BPE vocabulary, packed into arrays: how each token is spelled, and how letters join.

Tokens are spelled in one of two ways. A byte-level vocabulary has a letter for each byte. The other
kind has characters for letters, "▁" for a space, and tokens such as "<0xF0>" for the bytes of the
characters that it lacks.
"""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel import _native as native
from ouzel.cancellation import check_cancelled

Merge = str | Sequence[str]  # two halves, as a pair or with a space between them
Merges = NDArray[np.uint32]  # [merges by rank, 3]: the left half, the right half and the result

SPACE_SIGN = "▁"

_MAX_TOKENS = 1 << 22
_BATCH_MERGES = 8192  # packed at a time, since all of Gemma's as Python strings would be large
_FALLBACK_BYTES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}

# Byte-level vocabularies spell a visible Latin-1 byte as itself, and the others from U+0100 on.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_INVISIBLE_BYTES, start=0x100))
_FROM_LATIN_1 = {byte: letter for letter, byte in _TO_LATIN_1.items()}
_BYTE_LETTERS = "".join(chr(_FROM_LATIN_1.get(byte, byte)) for byte in range(256))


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


class Vocabulary:
    def __init__(
        self,
        ids: TokenIds,
        merges: Merges | None,
        added: Iterable[str],
        byte_level: bool,
        prefers_whole_words: bool,
    ) -> None:
        """Without `merges`, two tokens join if together they spell a third, as in tiktoken.

        With `prefers_whole_words`, a word that spells a token becomes it at once. `added` tokens
        are exempt: a word that spells one is a user's text, which has been escaped.
        """
        spellings, offsets = _pack_spellings(ids)
        lexicon = np.fromiter(alphabet(ids, ()).values(), np.uint32)  # found by their spelling
        if prefers_whole_words or merges is None:
            tokens = np.fromiter(ids.values(), np.uint32)
            lexicon = np.append(lexicon, tokens[~np.isin(tokens, [ids[text] for text in added])])
        self._bpe = native.Bpe(spellings, offsets, merges, lexicon, prefers_whole_words)
        self._byte_level = byte_level
        self.size = len(offsets) - 1
        self.added_repeats = {t: s for t, s in ids.added_repeats.items() if self.spelling(t) == s}
        # Gemma's tokenizer does not split text into words. This finds cuts that change no token.
        self.word_start = None if byte_level or prefers_whole_words else _word_start(ids)

    def spelling(self, token: int) -> str:
        return self._bpe.spelling(token) if token < self.size else ""

    def token_bytes(self, token: int) -> bytes:
        spelling = self.spelling(token)
        if not self._byte_level:
            return _FALLBACK_BYTES.get(spelling) or spelling.replace(SPACE_SIGN, " ").encode()
        try:
            return spelling.translate(_TO_LATIN_1).encode("latin-1")
        except UnicodeEncodeError:  # a word that was put into the vocabulary as plain text
            return spelling.encode()

    def encode(
        self, pieces: list[str], ids: list[int], word_id: int, unknown_id: int | None, fuses: bool
    ) -> list[int]:
        """Merge each piece whose id is `word_id` into tokens. Added tokens keep their `ids`.

        A letter that has no token becomes `unknown_id`. With `fuses`, so does a run of them.
        """
        return self._bpe.encode(
            pieces, ids, word_id, unknown_id, fuses, lambda _: check_cancelled()
        )


def to_byte_letters(data: bytes) -> str:
    """Write bytes in the letters of a byte-level vocabulary."""
    return codecs.charmap_decode(data, "strict", _BYTE_LETTERS)[0]


def alphabet(ids: Mapping[str, int], more: Iterable[str]) -> dict[str, int]:
    """The ids of the single letters and bytes, and of those tokens in `more` that exist."""
    letters = {text: token for text, token in ids.items() if len(text) == 1}
    return letters | {text: ids[text] for text in (*_FALLBACK_BYTES, *more) if text in ids}


def pack_merges(merges: Iterable[Merge], ids: Mapping[str, int]) -> Merges:
    tokens, index = np.fromiter(ids.values(), np.uint32), _index(ids)
    remaining, batches = iter(merges), [np.empty((0, 3), np.uint32)]
    while batch := list(islice(remaining, _BATCH_MERGES)):
        places = np.empty((len(batch), 3), np.uint32)
        index.find_merges(_halves(batch), places)
        batches.append(tokens[places])
    del index
    return np.concatenate(batches)


def _index(spellings: Collection[str]) -> native.Bpe:
    """Finds the place of a spelling, several times as fast as a dictionary of this size."""
    offsets = np.cumsum([0, *map(len, map(str.encode, spellings))], dtype=np.uint32)
    places = np.arange(len(spellings), dtype=np.uint32)
    return native.Bpe("".join(spellings).encode(), offsets, None, places, False)


def _halves(merges: list[Any]) -> list[str]:
    if isinstance(merges[0], str):
        if set(map(str.count, merges, repeat(" "))) == {1}:
            return " ".join(merges).split(" ")
    elif set(map(len, merges)) == {2}:
        return list(chain.from_iterable(merges))
    raise ValueError("a merge makes no token, since it does not have two halves")


def _pack_spellings(ids: TokenIds) -> tuple[bytes, NDArray[np.uint32]]:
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


def _word_start(spellings: Iterable[str]) -> re.Pattern[str]:
    """Matches before each space that no merge can join to the character before it.

    A merge can do so only if some token has the two in a row.
    """
    spaced = (spelling for spelling in spellings if SPACE_SIGN in spelling[1:])
    joining = {SPACE_SIGN}.union(*map(re.compile(f"(?s).(?={SPACE_SIGN})").findall, spaced))
    return re.compile(f"(?<=[^{re.escape(''.join(sorted(joining)))}])(?={SPACE_SIGN})")
