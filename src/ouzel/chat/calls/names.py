"""Keeps a call's name among the allowed tools by masking logits, where no grammar does."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ouzel.chat.calls.cursor import END
from ouzel.graph import Floats
from ouzel.tokenizer import Tokenizer

WHITESPACE = " \t\r\n"

_START_BYTES = 3  # the leading bytes of each token, which are kept in a table

_starts: WeakKeyDictionary[Tokenizer, NDArray[np.uint8]] = WeakKeyDictionary()


class NamePrefix:
    """One way in which a call begins: the text before its name, and what may end the name."""

    def __init__(self, lead: str, ends: str) -> None:
        """A space in `lead` stands for any white space, or none."""
        steps = (r"\s{0,32}" if c == " " else rf"(?:{re.escape(c)}|\Z)" for c in lead)
        self.lead = re.compile("".join(steps))  # also matches text that stops short of its end
        self.ends = re.compile(f"[{re.escape(ends)}]")


class NameCheck:
    """Judges what may follow a call that has been written up to its name, or into it."""

    def __init__(
        self, name_prefixes: Iterable[NamePrefix], names: Iterable[str], text: str, pending: bytes
    ) -> None:
        """`text` is the call so far, and `pending` what the decoder still holds after it."""
        self._prefixes = [prefix for prefix in name_prefixes if prefix.lead.match(text)]
        self._text, self._pending = text, pending
        names = list(names) if self._prefixes else []
        escaped = (json.dumps(n, ensure_ascii=e)[1:-1] for n in names for e in (False, True))
        self._names = sorted(map(_encode, {*names, *escaped}))

    @property
    def is_open(self) -> bool:
        """Whether the name is still to come, or unfinished."""
        return self.judge(b"") is None

    def judge(self, more: bytes, mark: str = "") -> bool | None:
        """False if this text spoils the name, True if no later text can, and otherwise None."""
        text = self._text + (self._pending + more).decode(errors="surrogateescape") + mark
        verdicts = [
            self._judge_name(text[lead.end() :], prefix)
            for prefix in self._prefixes
            if (lead := prefix.lead.match(text))
        ]
        if not verdicts or True in verdicts:
            return True
        return None if None in verdicts else False

    def _judge_name(self, text: str, prefix: NamePrefix) -> bool | None:
        for end in prefix.ends.finditer(text):
            if self._first_from(name := _encode(text[: end.start()])) == name:
                return True
        start = _encode(text)
        return None if self._first_from(start).startswith(start) else False

    def _first_from(self, start: bytes) -> bytes:
        """The first name that does not sort before `start`, or else the last."""
        return self._names[min(bisect_left(self._names, start), len(self._names) - 1)]


def hold_name(
    logits: Floats, check: NameCheck, tokenizer: Tokenizer, marks: Mapping[int, str]
) -> None:
    """Set the logits of tokens that would spoil the name to -inf. `marks` is by token id."""
    if not check.is_open:
        return
    forbidden = np.ones(max(len(logits), tokenizer.size), bool)
    _judge_text(forbidden, check, tokenizer)
    for token, mark in {**marks, **dict.fromkeys(tokenizer.stop_ids, END)}.items():
        forbidden[token : token + 1] = check.judge(b"", mark) is False
    if not (forbidden := forbidden[: len(logits)]).all():  # else the parser refuses the call
        np.putmask(logits, forbidden, -np.inf)


def _judge_text(forbidden: NDArray[np.bool_], check: NameCheck, tokenizer: Tokenizer) -> None:
    """Judge tokens in groups by their first bytes, and singly only where those leave it open."""
    starts, groups = _token_starts(tokenizer), [(np.arange(tokenizer.size, dtype=np.int32), b"")]
    while groups:
        tokens, start = groups.pop()
        column = starts[tokens, len(start)]
        verdicts = {byte: check.judge(start + bytes([byte])) for byte in set(column.tobytes())}
        forbidden[tokens] = np.array([not verdicts.get(byte) for byte in range(256)])[column]
        for byte, verdict in verdicts.items():
            if byte and verdict is None and len(start) + 1 < _START_BYTES:
                groups.append((tokens[column == byte], start + bytes([byte])))
            elif not byte or verdict is None:  # they end here, or are longer than the table
                for token in tokens[column == byte].tolist():
                    text = tokenizer.token_bytes(token)
                    forbidden[token] = not text or check.judge(text) is False


def _token_starts(tokenizer: Tokenizer) -> NDArray[np.uint8]:
    """[tokens, _START_BYTES], padded with zeros. It is made when the model first calls a tool."""
    if tokenizer not in _starts:
        texts = map(tokenizer.token_bytes, range(tokenizer.size))
        packed = np.fromiter(texts, f"S{_START_BYTES}", tokenizer.size)
        _starts[tokenizer] = packed.view(np.uint8).reshape(-1, _START_BYTES)
    return _starts[tokenizer]


def _encode(text: str) -> bytes:
    """UTF-8, in which the bytes of an unfinished character come back as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a mark, which is in no name
        return b"\xff"
