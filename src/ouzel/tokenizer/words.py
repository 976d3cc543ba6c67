"""Has `tokenizers` pick out added tokens, normalize a text and split it into words, and no more."""

from itertools import count

import tokenizers
from tokenizers import models, pre_tokenizers

from ouzel.cancellation import check_cancelled

_LONG_CHARACTERS = 1 << 15  # that take `tokenizers` some 10 ms


class WordSplitter:
    def __init__(self, backend: tokenizers.Tokenizer, word_start: str | None) -> None:
        """Takes over the `backend`. Each match of the pattern `word_start` also starts a word."""
        backend.no_truncation()
        backend.no_padding()
        if word_start:
            split = pre_tokenizers.Split(tokenizers.Regex(word_start), "merged_with_next")
            own = [backend.pre_tokenizer] if backend.pre_tokenizer is not None else []
            backend.pre_tokenizer = pre_tokenizers.Sequence([*own, split])
        added = backend.get_added_tokens_decoder()
        self.word_id = next(token for token in count() if token not in added)
        # A Unigram model that knows no piece gives each word back whole, as its unknown token.
        backend.model = models.Unigram([("", 0.0)] * (self.word_id + 1), self.word_id)
        backend.model._resize_cache(0)  # it would grow to tens of MB
        self._backend = backend

    def split(self, text: str) -> tuple[list[str], list[int]]:
        """The words and added tokens in a text, and the id of each. Every word has `word_id`."""
        check_cancelled()
        if len(text) < _LONG_CHARACTERS:
            pieces = self._backend.encode(text, add_special_tokens=False)
        else:  # only this call releases the GIL, but it starts a pool of threads
            [pieces] = self._backend.encode_batch([text], add_special_tokens=False)
        check_cancelled()
        return pieces.tokens, pieces.ids
