"""Text to token ids and back, exactly.

`tokenizers` picks out added tokens, normalizes, and spells each word in letters. It knows no other
tokens: the `Vocabulary` joins the letters.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby, pairwise

import tokenizers
from tokenizers import pre_tokenizers

from ouzel.cancellation import check_cancelled
from ouzel.errors import ModelError, OuzelError, RequestError
from ouzel.text.dialects import find_dialect
from ouzel.text.markers import Markers
from ouzel.text.slicing import find_cuts
from ouzel.text.vocabulary import Vocabulary

_SURROGATE = re.compile("[\ud800-\udfff]")
_PEAK_BYTES_PER_BYTE = 500  # of encoding the worst text; prose takes about 180
_ID_BYTES_PER_CHARACTER = 8  # of the list that grows from slice to slice
_MEMO_BYTES = 2 << 20  # of words that have been joined, kept from one slice to the next
_MEMO_BYTES_PER_WORD, _MEMO_BYTES_PER_LETTER = 200, 48


class Tokenizer:
    """A model's BPE tokenizer. Threads may share it."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        vocabulary: Vocabulary,
        *,
        bos_id: int | None,
        stop_ids: Iterable[int],
        named_tokens: Mapping[str, str],
    ) -> None:
        """`bos_id` starts every prompt. `named_tokens` are for templates: `eos_token` and so on."""
        backend.no_truncation()
        backend.no_padding()
        backend.model._resize_cache(0)  # long words would grow it to tens of MB
        if vocabulary.word_start:  # words recur, so most are joined only once
            split = pre_tokenizers.Split(
                tokenizers.Regex(vocabulary.word_start), "merged_with_next"
            )
            own = [backend.pre_tokenizer] if backend.pre_tokenizer is not None else []
            backend.pre_tokenizer = pre_tokenizers.Sequence([*own, split])
        self.markers = Markers(backend)
        self._backend = backend
        self._vocabulary = vocabulary
        added = {id: t.content for id, t in backend.get_added_tokens_decoder().items()}
        self.added_ids = {text: token for token, text in added.items()}
        self._added = vocabulary.added_repeats | added
        self._longest_added = max(map(len, self.added_ids), default=0)
        self.dialect = find_dialect(self.added_ids)
        self._bos_id = self.added_ids[self.dialect.bos] if self.dialect.bos else bos_id
        self.size = vocabulary.size
        self._bos_ids = self._with_repeats([] if self._bos_id is None else [self._bos_id])
        self.stop_ids = self._with_repeats(self.dialect.stop_ids(stop_ids, self.added_ids))
        self.named_tokens = named_tokens
        # Encoding happens inside this, given the bytes that it may take from the heap.
        self.make_room: Callable[[int], AbstractContextManager[object]] = nullcontext

    def encode(self, text: str) -> list[int]:
        """The ids of a raw prompt, in which control tokens may be written."""
        if not isinstance(text, str):
            raise RequestError(f"a prompt must be a string, not {type(text).__name__}")
        text = valid_unicode(text)
        with reporting_damage("the model"):
            spans = list(pairwise(find_cuts(text, self._words, self._longest_added)))
        longest_bytes = max(len(text[start:stop].encode()) for start, stop in spans)
        kept_bytes = _MEMO_BYTES + len(text) * _ID_BYTES_PER_CHARACTER if spans[1:] else 0
        peak_bytes = longest_bytes * _PEAK_BYTES_PER_BYTE + kept_bytes
        with self.make_room(peak_bytes), reporting_damage("the model"):
            ids = self._join(
                word for start, stop in spans for word in self._words(text[start:stop])
            )
        if self._bos_id is not None and self._bos_ids.isdisjoint(ids[:1]):
            ids.insert(0, self._bos_id)
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The exact text, control tokens included, with U+FFFD for bytes that are not UTF-8."""
        if not isinstance(ids, Iterable):
            raise RequestError(f"token ids must be a list of integers, not {type(ids).__name__}")
        return b"".join(map(self.token_bytes, ids)).decode(errors="replace")

    def token_bytes(self, token: int) -> bytes:
        """The bytes of a token. Embeddings are often padded, and the spare ids have none."""
        token = _checked_id(token)
        if token in self._added:
            return self._added[token].encode()
        return self._vocabulary.token_bytes(token)

    def _with_repeats(self, tokens: Collection[int]) -> frozenset[int]:
        """These ids, and those of the added tokens that are spelled the same."""
        texts = {self._added.get(token) for token in tokens}
        return frozenset([*tokens, *(id for id, text in self._added.items() if text in texts)])

    def _join(self, words: Iterable[tuple[int, ...]]) -> list[int]:
        ids: list[int] = []
        memo: dict[tuple[int, ...], list[int]] = {}  # for this text alone, so that nothing stays
        memo_bytes = 0
        for word in words:
            if word not in memo:
                if memo_bytes > _MEMO_BYTES:
                    memo, memo_bytes = {}, 0
                memo[word] = self._vocabulary.join(word)
                memo_bytes += _MEMO_BYTES_PER_WORD + len(word) * _MEMO_BYTES_PER_LETTER
            ids += memo[word]
        return ids

    def _words(self, text: str) -> Iterator[tuple[int, ...]]:
        """Each word as the ids of its letters. An added token is a word of one letter."""
        check_cancelled()
        spelled = self._backend.encode(text, add_special_tokens=False)
        letters = zip(spelled.word_ids, spelled.ids, strict=True)
        del spelled  # it is far larger than these two lists
        for _, word in groupby(letters, key=operator.itemgetter(0)):
            yield tuple(letter for _, letter in word)


def valid_unicode(text: str) -> str:
    """Replace surrogates, which is how Python holds the bytes that it could not decode."""
    return _SURROGATE.sub("\ufffd", text)


def one_line(message: object) -> str:
    """Someone else's message, made short and safe to print."""
    words = str(message)[:300].split()
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(words))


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
