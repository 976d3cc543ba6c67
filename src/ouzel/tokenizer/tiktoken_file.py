"""Reads tiktoken.model, which has a line for each token: its bytes in Base64, and its rank."""

import io
from binascii import a2b_base64
from collections.abc import Mapping

import tokenizers

from ouzel.errors import quote
from ouzel.formats import Source
from ouzel.formats.documents import read_bytes
from ouzel.formats.problems import damaged
from ouzel.tokenizer.pretokenizers import KIMI, build_bpe
from ouzel.tokenizer.spellings import TokenIds
from ouzel.tokenizer.vocabulary import Vocabulary, spell

_RESERVED_TOKENS = 256  # that follow the ranks, named or not


def read_tiktoken_file(
    source: Source, names: Mapping[int, str]
) -> tuple[tokenizers.Tokenizer, Vocabulary]:
    """Kimi's tokenizer. The file has neither the pattern, nor the `names` of the special tokens."""
    ids = _read_ranks(source)
    count = len(ids)
    if (first := min(names)) != count:
        raise damaged(source, f"it has {count:,} tokens, and the special ones start at {first:,}")
    if absent := [byte for byte in range(256) if spell(bytes([byte])) not in ids]:
        raise damaged(source, f"it has no token for the byte 0x{absent[0]:02X}")

    reserved = {id: f"<|reserved_token_{id}|>" for id in range(count, count + _RESERVED_TOKENS)}
    added = []
    for token, text in (reserved | dict(names)).items():
        if ids.setdefault(text, token) != token:
            raise ValueError(f"two tokens are spelled {quote(text)}")
        added.append(tokenizers.AddedToken(text, special=True, normalized=False))
    return build_bpe(KIMI, ids, None, added)


def _read_ranks(source: Source) -> TokenIds:
    ids = TokenIds()
    for number, line in enumerate(io.BytesIO(read_bytes(source)), start=1):
        if line.isspace():
            continue
        expected = len(ids)
        try:
            encoded, rank = line.split()
            token, is_next = a2b_base64(encoded, strict_mode=True), int(rank) == expected
        except ValueError:
            raise damaged(source, f"line {number:,} is not a token in Base64 and a rank") from None
        if not is_next:
            raise damaged(source, f"line {number:,} does not have the next rank, {expected}")
        if ids.setdefault(spell(token), expected) != expected:
            raise damaged(source, f"line {number:,} repeats a token")
    return ids
