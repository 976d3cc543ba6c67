"""Splits a stream of text into calls and the text around them."""

from collections.abc import Iterator

from ouzel.text.calls.cursor import END, Cursor, NoCallError
from ouzel.text.calls.syntax import Offer, Syntax
from ouzel.text.tools import ToolCall

Found = tuple[str, list[ToolCall]]


class Scanner:
    """Text passes at once, but for white space that may turn out to frame a call."""

    def __init__(self, syntax: Syntax, offer: Offer) -> None:
        self._cursor = Cursor(syntax.markers)
        self._events = _scan(self._cursor, syntax, offer)
        self._space: list[str] = []
        self._has_text = self._follows_call = False

    def push(self, text: str) -> Found:
        self._cursor.feed(text)
        shown, calls = [], []
        while (event := next(self._events, None)) is not None:
            if isinstance(event, str):
                shown.append(self._show(event))
            else:
                calls.append(event)
                self._space, self._follows_call = [], True
        return "".join(shown), calls

    def flush(self, is_cut: bool) -> Found:
        """Only a model that stopped by itself has its last call repaired."""
        text, calls = self.push("" if is_cut else END)
        return text + self._show(self._cursor.release_all()) + "".join(self._space), calls

    def _show(self, text: str) -> str:
        if self._follows_call:
            if not (text := text.lstrip()):
                return ""
            self._space, self._follows_call = ["\n\n"] if self._has_text else [], False
        if not (body := text.rstrip()):
            self._space.append(text)
            return ""
        shown = "".join(self._space) + body
        self._space, self._has_text = [text[len(body) :]], True
        return shown


def _scan(cursor: Cursor, syntax: Syntax, offer: Offer) -> Iterator[str | ToolCall | None]:
    """Text and calls, and None whenever it needs more."""
    assert syntax.read
    openers = syntax.openers
    if offer.has_schema:
        yield from cursor.skip_space()
        if not (yield from cursor.sees(*openers)):
            openers = ()  # the answer is JSON, whose strings may hold anything
    while True:
        for _ in cursor.take_until(*openers):
            yield cursor.release()
            yield None
        yield cursor.release()
        if (yield from cursor.sees(END)):
            return
        try:
            for call in syntax.read(cursor, offer):
                if call:
                    cursor.release()
                yield call
            cursor.release()
        except NoCallError:
            yield cursor.release()  # to search it for other calls could take quadratic time
