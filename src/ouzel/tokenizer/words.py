"""Splits a text into added tokens and normalized words, with `tokenizers`. It merges nothing."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate, count, pairwise

import tokenizers
from tokenizers import models, normalizers

from ouzel.cancellation import check_cancelled
from ouzel.tokenizer.pretokenizers import DIGIT, FAMILIES, IN_ONE_PASS
from ouzel.tokenizer.vocabulary import to_byte_letters

_LONG_CHARACTERS = 1 << 15  # `tokenizers` takes some 10 ms for this many
_WINDOW_CHARACTERS = 1 << 13
# These never look back, and look ahead over one run of letters or of spaces, which makes at most
# three words. So text that follows a window can change only its last few.
_KNOWN_PATTERNS = {*IN_ONE_PASS.values(), *(p for one in FAMILIES.values() for p in one.patterns)}
_UNSURE_WORDS = 8
_SPELLED_NUL = to_byte_letters(b"\0")


class WordSplitter:
    def __init__(self, backend: tokenizers.Tokenizer, word_start: re.Pattern[str] | None) -> None:
        """Takes over the `backend`. Its words are split further, wherever `word_start` matches."""
        backend.no_truncation()
        backend.no_padding()
        self._subdivide: Callable[[str], list[str]] | None = None
        if word_start:
            self._subdivide = word_start.split
        elif pattern := _sole_pattern(backend):
            backend.pre_tokenizer = None
            self._subdivide = _pattern_splitter(pattern)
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
            found = self._backend.encode(text, add_special_tokens=False)
        else:  # only this call releases the GIL, but it starts a pool of threads
            [found] = self._backend.encode_batch([text], add_special_tokens=False)
        check_cancelled()
        if not self._subdivide:
            return found.tokens, found.ids
        pieces, ids = [], []
        for piece, token in zip(found.tokens, found.ids, strict=True):
            parts = self._subdivide(piece) if token == self.word_id else [piece]
            pieces += parts
            ids += [token] * len(parts)
        return pieces, ids


def _pattern_splitter(pattern: str) -> Callable[[str], list[str]]:
    """A function that does the work of a byte-level pre-tokenizer that has one pattern.

    The library's own takes 1 to 2.3 s for a million words, since it builds objects for each. Having
    the same regular expression engine write a separator after each word takes 0.4 s.
    """
    # Text between two matches is a word too. \K keeps the word out of what is replaced.
    word_end = tokenizers.Regex(rf"(?:{pattern}|[\s\S](?={pattern}))\K")
    separate = normalizers.Replace(word_end, "\0").normalize_str
    if pattern in _KNOWN_PATTERNS:
        separate = partial(_in_windows, separate)

    def split(text: str) -> list[str]:
        # NUL is the separator. To a pattern, one control character is as good as another.
        separated = separate(text.replace("\0", "\1")).removesuffix("\0").encode()
        if "\0" not in text:
            return to_byte_letters(separated).split(_SPELLED_NUL)
        letters = to_byte_letters(text.encode())
        cuts = accumulate(map(len, separated.split(b"\0")), initial=0)
        return [letters[start:stop] for start, stop in pairwise(cuts)]

    return split


def _in_windows(separate: Callable[[str], str], text: str) -> str:
    """`separate(text)`, a window at a time, since each call holds the GIL."""
    parts, start, size = [], 0, _WINDOW_CHARACTERS
    while start + size < len(text):
        sure, *unsure = separate(text[start : start + size]).rsplit("\0", _UNSURE_WORDS)
        if len(unsure) < _UNSURE_WORDS:
            size *= 4
        else:
            parts.append(sure)
            start, size = start + len(sure) - sure.count("\0"), _WINDOW_CHARACTERS
    return "\0".join([*parts, separate(text[start:])])


def _sole_pattern(backend: tokenizers.Tokenizer) -> str | None:
    """A pattern that splits as the pre-tokenizer does, if that only splits and spells bytes."""
    if backend.pre_tokenizer is None:
        return None
    whole = json.loads(backend.pre_tokenizer.__getstate__())
    *splits, last = whole.get("pretokenizers") or [whole]
    if last["type"] != "ByteLevel" or last["add_prefix_space"]:
        return None
    patterns = []
    for step in splits:
        match step:
            case {"pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
                patterns.append(pattern.replace("\r\n", r"\r\n"))
            case {"type": "Digits", "individual_digits": True}:
                patterns.append(DIGIT)
            case _:
                return None
    patterns += FAMILIES["gpt-2"].patterns if last["use_regex"] else ()
    if len(patterns) == 1 and patterns[0].endswith(r"|\s+(?!\S)|\s+"):
        return patterns[0]
    return IN_ONE_PASS.get(tuple(patterns))
