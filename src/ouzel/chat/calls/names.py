"""Says whether more text would keep a call's name among those that are allowed."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable

SPACES = " \t\r\n"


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
        self._heads = [head for head in name_prefixes if head.lead.match(text)]
        self._text, self._pending = text, pending
        names = list(names) if self._heads else []
        escaped = (json.dumps(n, ensure_ascii=e)[1:-1] for n in names for e in (False, True))
        self._names = sorted(map(_encode, {*names, *escaped}))

    @property
    def is_open(self) -> bool:
        """Whether the name is still to come, or unfinished."""
        return self.judge(b"") is None

    def judge(self, more: bytes, mark: str = "") -> bool | None:
        """False if they spoil the name, True if nothing after them can, and otherwise None."""
        text = self._text + (self._pending + more).decode(errors="surrogateescape") + mark
        verdicts = [
            self._judge_name(text[lead.end() :], head)
            for head in self._heads
            if (lead := head.lead.match(text))
        ]
        if not verdicts or True in verdicts:
            return True
        return None if None in verdicts else False

    def _judge_name(self, text: str, head: NamePrefix) -> bool | None:
        for end in head.ends.finditer(text):
            if self._first_from(name := _encode(text[: end.start()])) == name:
                return True
        start = _encode(text)
        return None if self._first_from(start).startswith(start) else False

    def _first_from(self, start: bytes) -> bytes:
        """The first name that does not sort before `start`, or else the last."""
        return self._names[min(bisect_left(self._names, start), len(self._names) - 1)]


def _encode(text: str) -> bytes:
    """With the bytes of an unfinished character as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a mark, which is in no name
        return b"\xff"
