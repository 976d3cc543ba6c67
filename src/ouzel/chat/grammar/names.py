"""Holds the name of a call to those allowed, where no grammar does. It needs no trie."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ouzel.chat.calls.cursor import END
from ouzel.chat.calls.names import NameCheck
from ouzel.graph import Floats
from ouzel.tokenizer import Tokenizer

_START_BYTES = 3  # that are kept of each token

_starts: WeakKeyDictionary[Tokenizer, NDArray[np.uint8]] = WeakKeyDictionary()


def hold_name(
    logits: Floats, check: NameCheck, tokenizer: Tokenizer, marks: Mapping[int, str]
) -> None:
    """Set the logits of tokens that would spoil the name to -inf. `marks` stand for markers."""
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
