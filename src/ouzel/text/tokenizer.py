"""Text to token ids and back, exactly."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

import tokenizers

from ouzel.errors import ModelError, OuzelError, RequestError
from ouzel.text.markers import Markers

_SURROGATE = re.compile("[\ud800-\udfff]")
_PEAK_BYTES_PER_BYTE = 500  # of encoding the worst text; prose takes about 180

# Byte-level vocabularies spell a visible Latin-1 byte as itself, and the others from U+0100 on.
_INVISIBLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = dict(enumerate(_INVISIBLE_BYTES, start=0x100))


class Tokenizer:
    """A model's byte-level tokenizer. Threads may share it."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        *,
        bos_id: int | None,
        stop_ids: Iterable[int],
        named_tokens: Mapping[str, str],
    ) -> None:
        """`bos_id` starts every prompt. `named_tokens` are for templates: `eos_token` and so on."""
        backend.no_truncation()
        backend.no_padding()
        backend.model._resize_cache(0)  # long words would grow it to tens of MB
        self.markers = Markers(backend)
        self._backend = backend
        self._bos_id = bos_id
        self._added_ids = frozenset(backend.get_added_tokens_decoder())
        self.size: int = max(backend.get_vocab().values()) + 1  # ids may have gaps
        self.stop_ids = frozenset(stop_ids)
        self.named_tokens = named_tokens
        # Encoding happens inside this, given the bytes that it may take from the heap.
        self.make_room: Callable[[int], AbstractContextManager[object]] = nullcontext

    def encode(self, text: str) -> list[int]:
        """The ids of a raw prompt, in which control tokens may be written."""
        if not isinstance(text, str):
            raise RequestError(f"a prompt must be a string, not {type(text).__name__}")
        text = valid_unicode(text)
        room = self.make_room(len(text.encode()) * _PEAK_BYTES_PER_BYTE)
        with room, reporting_damage("the model"):
            ids: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        if self._bos_id is not None and ids[:1] != [self._bos_id]:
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
        spelling: str = (self._backend.id_to_token(token) if token < self.size else None) or ""
        if token in self._added_ids:
            return spelling.encode()
        try:
            return spelling.translate(_TO_LATIN_1).encode("latin-1")
        except UnicodeEncodeError:  # a word that was put into the vocabulary as plain text
            return spelling.encode()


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
