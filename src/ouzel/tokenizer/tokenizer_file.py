"""Reads tokenizer.json, and its two long tables a batch at a time.

Parsed whole, Gemma's 32 MB become over 250 MB of Python objects.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ouzel.formats import Source
from ouzel.formats.documents import decode_text, parse_json, read_bytes
from ouzel.formats.problems import damaged
from ouzel.tokenizer.merges import Merges, pack_merges
from ouzel.tokenizer.spellings import TokenIds

_BATCH_BYTES = 128 << 10
# Making one for each batch would leave strings in Python's caches, each pinning a MiB of its heap.
_DECODER = json.JSONDecoder(object_pairs_hook=list)

# A quote inside a string comes after a backslash, so these find only keys.
_VOCABULARY = re.compile(rb'"(?<!\\")vocab"\s*:\s*\{')
_MERGES = re.compile(rb'"(?<!\\")merges"\s*:\s*\[\s*')
_AFTER_ID_OR_PAIR = re.compile(rb'[\d\]]\s*,(?=\s*["\[])')
_AFTER_STRING = re.compile(rb'"\s*,(?=\s*")')


@dataclass(frozen=True)
class TokenizerFile:
    description: dict[str, Any]  # the document, with its model's `vocab` and `merges` emptied
    ids: TokenIds
    merges: Merges | None  # if the model has any


def read_tokenizer_file(source: Source) -> TokenizerFile:
    data = read_bytes(source)
    ids, merges, rest = TokenIds(), None, data
    if (at_vocabulary := _VOCABULARY.search(data)) and (at_merges := _MERGES.search(data)):
        vocabulary = _Table(source, data, at_vocabulary.end(), "{}", _AFTER_ID_OR_PAIR)
        ids = TokenIds(chain.from_iterable(vocabulary))
        are_pairs = data.startswith(b"[", at_merges.end())
        separator = _AFTER_ID_OR_PAIR if are_pairs else _AFTER_STRING
        listed = _Table(source, data, at_merges.end(), "[]", separator)
        merges = pack_merges(chain.from_iterable(listed), ids)
        first, second = sorted((vocabulary, listed), key=lambda table: table.start)
        rest = data[: first.start] + data[first.stop : second.start] + data[second.stop :]
    return TokenizerFile(parse_json(source, decode_text(source, rest)), ids, merges)


class _Table:
    """The items of a JSON object or array, from `start`. Reading them finds where they `stop`."""

    def __init__(
        self, source: Source, data: bytes, start: int, brackets: str, separator: re.Pattern[bytes]
    ) -> None:
        self.start = self.stop = start
        self._source = source
        self._data = data
        self._brackets = brackets
        self._separator = separator

    def __iter__(self) -> Iterator[Any]:
        """Cut at what looks like a separator. If that lies inside a string, parsing fails."""
        opener, closer = self._brackets[0], self._brackets[1]
        batch_bytes = _BATCH_BYTES
        while True:
            separator = self._separator.search(self._data, self.stop + batch_bytes)
            comma = separator.end() - 1 if separator else len(self._data)
            text = decode_text(self._source, self._data[self.stop : comma])
            try:
                batch, end = _DECODER.raw_decode(opener + text + closer)
            except (ValueError, RecursionError):
                if not separator:
                    raise damaged(self._source, "its tokens are not valid JSON") from None
                batch_bytes *= 2
                continue
            yield batch
            if (length := end - len(self._brackets)) < len(text) or not separator:
                self.stop += len(text[:length].encode())
                return
            self.stop, batch_bytes = comma + 1, _BATCH_BYTES
