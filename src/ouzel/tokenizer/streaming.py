"""Tokens to text as they come: whole characters only, and no piece of a stop string."""

import codecs
from collections.abc import Sequence

from ouzel.tokenizer.tokenizer import Tokenizer


class Detokenizer:
    """Decodes a token at a time. The pieces add up to `Tokenizer.decode` of all the tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")

    @property
    def pending(self) -> bytes:
        """The start of a character that the next tokens will complete."""
        return self._utf8.getstate()[0]

    def push(self, token: int) -> str:
        """The characters that this token completes."""
        return self._utf8.decode(self._tokenizer.token_bytes(token))

    def flush(self) -> str:
        """The end of the text: U+FFFD if the tokens ended inside a character, or else ""."""
        return self._utf8.decode(b"", final=True)


class StopFilter:
    """Passes text on until a stop string, holding back whatever may be the start of one.

    The stop string that ends first wins, and the longest of those that end together. Unlike "starts
    first", that needs no later text, so it does not depend on how the text was split.
    """

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in ([stops] if isinstance(stops, str) else stops) if stop]
        self._held = ""
        self.stop: str | None = None  # the one that was found

    def push(self, text: str) -> str:
        """The text that is now safe to send."""
        if self.stop:
            return ""
        text = self._held + text
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            end, start = min(found)
            self.stop, self._held = text[start:end], ""
            return text[:start]
        safe = min((_unfinished_start(text, stop) for stop in self._stops), default=len(text))
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """What was held back for a stop string that never came."""
        held, self._held = self._held, ""
        return held


def _unfinished_start(text: str, stop: str) -> int:
    """Where the longest end of `text` that begins `stop` starts, or else the length of `text`."""
    start = max(len(text) - len(stop), 0)
    while (start := text.find(stop[0], start)) >= 0:
        if stop.startswith(text[start:]):
            return start
        start += 1
    return len(text)
