"""Text to token ids and back, exactly.

The `WordSplitter` finds added tokens and words, and the `Vocabulary` turns each word into tokens.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import tokenizers
from numpy.typing import NDArray

from ouzel.errors import ModelError, OuzelError, RequestError, one_line
from ouzel.tokenizer.slicing import find_cuts
from ouzel.tokenizer.special_tokens import SpecialTokens
from ouzel.tokenizer.vocabulary import Vocabulary
from ouzel.tokenizer.words import WordSplitter

# Makes room in the budget for so many bytes of the heap, while its block runs.
Lend = Callable[[int], AbstractContextManager[object]]

_SURROGATE = re.compile("[\ud800-\udfff]")
_BATCH_WORDS = 1 << 16  # merged in one call, whose lists are converted with the GIL held
_PEAK_BYTES_PER_BYTE = 600  # of encoding a text in which each byte is a word; one word takes 200
_PACKED_BYTES_PER_BYTE = 8  # at most one id, in the array of its slice and in that of the text
_LISTED_BYTES_PER_ID = 45  # as a Python integer in a list, beside its packed copy


class TokenizerData(NamedTuple):
    """What a model's files say about its tokenizer."""

    backend: tokenizers.Tokenizer
    vocabulary: Vocabulary
    bos_id: int | None  # starts every prompt
    stop_ids: Collection[int]
    named_tokens: Mapping[str, str]  # for templates: `eos_token` and so on


class Tokenizer:
    """A model's BPE tokenizer. Threads may share it."""

    def __init__(self, data: TokenizerData) -> None:
        backend, vocabulary, self.bos_id, stop_ids, self.named_tokens = data
        self.special_tokens = SpecialTokens(backend)
        unknown, self._fuses_unknown = backend.model.unk_token, backend.model.fuse_unk
        self._unknown_id = backend.token_to_id(unknown) if unknown else None
        self._splitter = WordSplitter(backend, vocabulary.word_start)
        self._vocabulary = vocabulary
        added = {id: t.content for id, t in backend.get_added_tokens_decoder().items()}
        self.added_ids = {text: token for token, text in added.items()}
        self._added = vocabulary.added_repeats | added
        self._longest_added = max(map(len, self.added_ids), default=0)
        self.size = vocabulary.size
        self.stop_ids = self.with_repeats(stop_ids)

    def encode(self, text: str, lend: Lend = nullcontext) -> list[int]:
        """The ids of a raw prompt, in which special tokens may be written."""
        if not isinstance(text, str):
            raise RequestError(f"a prompt must be a string, not {type(text).__name__}")
        text = valid_unicode(text)
        with reporting_damage("the model"):
            spans = list(pairwise(find_cuts(text, self._splitter.split, self._longest_added)))
        sizes = [len(text[start:stop].encode()) for start, stop in spans]
        peak_bytes = max(sizes) * _PEAK_BYTES_PER_BYTE + sum(sizes) * _PACKED_BYTES_PER_BYTE
        with lend(peak_bytes), reporting_damage("the model"):
            slices = (text[start:stop] for start, stop in spans)
            packed = np.concatenate([*chain.from_iterable(map(self._encode_slice, slices))])
        with lend(len(packed) * _LISTED_BYTES_PER_ID):
            ids: list[int] = packed.tolist()
        if self.bos_id is not None and self._bos_ids.isdisjoint(ids[:1]):
            ids.insert(0, self.bos_id)
        return ids

    def adds_start(self, text: str) -> bool:
        """Whether `encode` puts a start token before this text."""
        return self.bos_id is not None and not text.startswith(self.decode([self.bos_id]))

    def decode(self, ids: Iterable[int]) -> str:
        """The exact text, special tokens included, with U+FFFD for bytes that are not UTF-8."""
        if not isinstance(ids, Iterable):
            raise RequestError(f"token ids must be a list of integers, not {type(ids).__name__}")
        return b"".join(map(self.token_bytes, ids)).decode(errors="replace")

    def token_bytes(self, token: int) -> bytes:
        """The bytes of a token. Embeddings are often padded, and the spare ids have none."""
        token = _checked_id(token)
        if token in self._added:
            return self._added[token].encode()
        return self._vocabulary.token_bytes(token)

    def with_repeats(self, tokens: Collection[int]) -> frozenset[int]:
        """These ids, and those of the added tokens that are spelled the same."""
        texts = {self._added.get(token) for token in tokens}
        return frozenset([*tokens, *(id for id, text in self._added.items() if text in texts)])

    @cached_property
    def _bos_ids(self) -> frozenset[int]:
        return self.with_repeats([] if self.bos_id is None else [self.bos_id])

    def _encode_slice(self, text: str) -> Iterator[NDArray[np.uint32]]:
        pieces, ids = self._splitter.split(text)
        options = self._splitter.word_id, self._unknown_id, self._fuses_unknown
        for at in range(0, len(ids) or 1, _BATCH_WORDS):
            batch = slice(at, at + _BATCH_WORDS)
            yield np.array(self._vocabulary.encode(pieces[batch], ids[batch], *options), np.uint32)


def valid_unicode(text: str) -> str:
    """Replace surrogates, which is how Python holds the bytes that it could not decode."""
    return _SURROGATE.sub("\ufffd", text)


@contextmanager
def reporting_damage(model_name: str) -> Iterator[None]:
    """Turn a failure on a model's tokenizer data into a `ModelError`."""
    try:
        yield
    except (OuzelError, MemoryError):
        raise
    except BaseException as error:
        # `tokenizers` raises bare Exceptions, and panics, whose class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ModelError(
            f"the tokenizer of {model_name} is damaged ({one_line(cause)}); download it again"
        ) from None


def _checked_id(token: int) -> int:
    try:
        if not isinstance(token, bool) and (index := operator.index(token)) >= 0:
            return index
    except TypeError:
        pass
    raise RequestError(f"a token id must be an integer from 0 up, not {one_line(repr(token))}")
