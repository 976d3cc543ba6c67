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
from ouzel.tokenizer.vocabulary import Merges, TokenIds, pack_merges

_BATCH_BYTES = 128 << 10
# Making one for each batch would leave strings in Python's caches, each pinning a MiB of its heap.
_DECODER = json.JSONDecoder(object_pairs_hook=list)

# A quote inside a string comes after a backslash, so these find only keys.
_VOCABULARY = re.compile(rb'"(?<!\\")vocab"\s*:\s*\{')
_MERGES = re.compile(rb'"(?<!\\")merges"\s*:\s*\[\s*')
_AFTER_ID_OR_PAIR = re.compile(rb'[\d\]]\s*,(?=\s*["\[])')
_AFTER_STRING = re.compile(rb'"\s*,(?=\s*")')


def read_tokenizer_file(source: Source) -> tuple[dict[str, Any], TokenIds, Merges | None]:
    """The document with its `vocab` and `merges` emptied, and then those two, if it has both."""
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
    return parse_json(source, decode_text(source, rest)), ids, merges


@dataclass
class _Table:
    """A long JSON object or array in the file. Iterating gives its items in batches."""

    source: Source
    data: bytes
    start: int  # the offset after its opening bracket
    brackets: str
    separator: re.Pattern[bytes]  # matches up to the comma between two items

    def __iter__(self) -> Iterator[Any]:
        """Cut at what looks like a separator. If that lies inside a string, parsing fails."""
        opener, closer = self.brackets[0], self.brackets[1]
        self.stop, batch_bytes = self.start, _BATCH_BYTES  # `stop` ends at the closing bracket
        while True:
            separator = self.separator.search(self.data, self.stop + batch_bytes)
            comma = separator.end() - 1 if separator else len(self.data)
            text = decode_text(self.source, self.data[self.stop : comma])
            try:
                batch, end = _DECODER.raw_decode(opener + text + closer)
            except (ValueError, RecursionError):
                if not separator:
                    raise damaged(self.source, "its tokens are not valid JSON") from None
                batch_bytes *= 2
                continue
            yield batch
            if (length := end - len(self.brackets)) < len(text) or not separator:
                self.stop += len(text[:length].encode())
                return
            self.stop, batch_bytes = comma + 1, _BATCH_BYTES
