"""Follows an answer through its grammar, and says which tokens may come next."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ouzel.chat.grammar.compiler import Grammar, cause_of
from ouzel.errors import RequestError
from ouzel.graph import Floats
from ouzel.memory.process import release_free_memory
from ouzel.tokenizer import Tokenizer

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

_LIBRARY_BYTES = 7 << 20
_PEAK_BYTES_PER_TOKEN = 190
_KEPT_BYTES_PER_TOKEN = 135
_SPECIAL_PREFIX = b"\xff"  # llguidance never matches a token that starts with it as text


class Trie:
    """A model's tokens, arranged to be tested against a grammar all at once."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: int) -> None:
        """`vocabulary` is the number of logits. It takes no memory until `build`."""
        self._tokenizer = tokenizer
        self._count = min(tokenizer.size, vocabulary)
        self._stop_ids = sorted(token for token in tokenizer.stop_ids if token < vocabulary)
        self._tokens: LLTokenizer | None = None
        self.peak_bytes = _LIBRARY_BYTES + tokenizer.size * _PEAK_BYTES_PER_TOKEN
        self.kept_bytes = _LIBRARY_BYTES + tokenizer.size * _KEPT_BYTES_PER_TOKEN

    @property
    def is_built(self) -> bool:
        return self._tokens is not None

    def build(self) -> None:
        from llguidance import LLTokenizer, TokenizerWrapper

        # llguidance appends a stop token of its own, which stands for all of the model's.
        # It gets no way to encode text, as no grammar forces any.
        source = SimpleNamespace(
            tokens=_Spellings(self._tokenizer, self._count), eos_token_id=None, bos_token_id=None
        )
        # Each slice is a second trie. For Gemma one takes 17 MB, to save a millisecond a token.
        self._tokens = LLTokenizer(TokenizerWrapper(source), slices=[])
        source.tokens = None
        release_free_memory()

    def free(self) -> None:
        self._tokens = None

    def constrain(self, grammar: Grammar) -> "Constraint":
        assert self._tokens is not None
        matcher = grammar.start(self._tokens)
        return Constraint(matcher, self._count, self._tokens.eos_token, self._stop_ids)


class Constraint:
    """Guided decoding of one answer: its place in the grammar."""

    def __init__(self, matcher: "LLMatcher", count: int, end: int, stop_ids: list[int]) -> None:
        """Tokens from `count` on have no text. To the matcher, `end` is any of the `stop_ids`."""
        self._matcher = matcher
        self._count = count
        self._end = end
        self._stop_ids = stop_ids
        self._check()

    @property
    def is_complete(self) -> bool:
        """Whether nothing but a stop token can follow."""
        return self._matcher.is_stopped() and not self._matcher.is_error()

    def restrict(self, logits: Floats) -> None:
        """Set the logits of forbidden tokens to -inf."""
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        forbidden = np.unpackbits(~mask, count=len(logits), bitorder="little").view(bool)
        forbidden[self._count :] = True
        forbidden[self._stop_ids] = not mask[self._end // 8] >> self._end % 8 & 1
        if forbidden.all():
            _refuse("no token of this model can continue the answer")
        np.putmask(logits, forbidden, -np.inf)

    def accept(self, token: int) -> None:
        self._matcher.consume_token(self._end if token in self._stop_ids else token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            _refuse(cause_of(self._matcher.get_error()))


class _Spellings(Sequence[bytes]):
    """The bytes of each token, made as they are read: a list of them would take 50 bytes each."""

    def __init__(self, tokenizer: Tokenizer, count: int) -> None:
        self._tokenizer = tokenizer
        self._count = count
        escape = tokenizer.special_tokens.escape
        special = (token for text, token in tokenizer.added_ids.items() if escape(text) != text)
        self._special = tokenizer.stop_ids.union(special)

    def __len__(self) -> int:
        return self._tokenizer.size

    def __getitem__(self, token: Any) -> Any:
        if token >= len(self):
            raise IndexError(token)
        if token in self._special:
            return _SPECIAL_PREFIX + b"<%d>" % token
        text = self._tokenizer.token_bytes(token)
        return text if token < self._count and _SPECIAL_PREFIX not in text else b""


def _refuse(cause: str) -> NoReturn:
    raise RequestError(f"the answer cannot be enforced: {cause}; simplify the schema")
