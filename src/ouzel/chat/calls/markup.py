"""Parses an answer in which markup opens and closes each part: reasoning, text and calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ouzel.chat.calls.cursor import END, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import NameCheck
from ouzel.chat.format import ChatTokenizer, Parts
from ouzel.chat.reasoning import Thought, last_text
from ouzel.chat.tools import ToolCall, ToolConfig
from ouzel.tokenizer import Detokenizer

Place = Literal["reasoning", "answer", "between"]

_OPENING_TOKENS = 16  # before a prompt's last text, which hold the markup that opens it


@dataclass(frozen=True, kw_only=True)
class Markup:
    reasoning: str  # what opens the reasoning, with its special tokens spelled out
    answer: str
    call: str  # marks or text that tell a call from other markup
    # Takes one piece of markup, from its first mark on. Gives a call, or where the piece leads.
    read: Callable[[Cursor, ToolConfig], Reading[Place | ToolCall]]
    # From the markup so far and the tools' names: the part that leads to a name, and its choices.
    naming: Callable[[str, list[str]], tuple[str, list[str]]] = lambda text, names: (text, names)

    def place_after(self, tokenizer: ChatTokenizer, prompt: Sequence[int]) -> tuple[Place, str]:
        """Where a prompt ends, and its text there."""
        start, text = last_text(tokenizer, prompt)
        opening = tokenizer.decode(prompt[max(start - _OPENING_TOKENS, 0) : start])
        if opening.endswith(self.reasoning):
            return "reasoning", text
        return ("answer", text) if opening.endswith(self.answer) else ("between", "")


class MarkupParser:
    """An `OutputParser`. A call that is broken, or names no allowed tool, becomes text."""

    is_quoting = False  # no text opens a call

    def __init__(
        self, markup: Markup, tokenizer: ChatTokenizer, prompt: Sequence[int], tools: ToolConfig
    ) -> None:
        self._markup, self._syntax, self._tools = markup, tokenizer.format.calls, tools
        self.marks = {token: mark for mark, token in self._syntax.special_ids(tokenizer).items()}
        self._detokenizer, self._stop_ids = Detokenizer(tokenizer), tokenizer.stop_ids
        self._cursor = Cursor(self._syntax.special_tokens)
        place, text = markup.place_after(tokenizer, prompt)
        self._thought = Thought("", "", text) if place == "reasoning" else None
        self._has_reasoned = bool(self._thought and self._thought.has_begun)
        self._has_answered = place == "answer" and bool(text)
        self._has_called = self._is_in_markup = False
        self._gap = ""  # sets this part's text apart from an earlier one's
        self._parts = self._read(place)

    def name_check(self) -> NameCheck | None:
        if not self._is_in_markup or not (names := [tool.name for tool in self._tools.allowed]):
            return None
        text, names = self._markup.naming(self._cursor.opening, names)
        return NameCheck(self._syntax.name_prefixes, names, text, self._detokenizer.pending)

    def push(self, token: int) -> Parts:
        if token in self._stop_ids:
            return self.flush()
        if mark := self.marks.get(token):
            return self.feed(self._detokenizer.flush() + mark)
        return self.feed(self._detokenizer.push(token))

    def feed(self, text: str) -> Parts:
        """Like `push`, for text with marks."""
        self._cursor.feed(text)
        found = list(iter(lambda: next(self._parts, None), None))
        return Parts(
            "".join(parts.reasoning for parts in found),
            "".join(parts.answer for parts in found),
            tuple(call for parts in found for call in parts.calls),
        )

    def flush(self, is_cut: bool = False) -> Parts:
        parts = self.feed(self._detokenizer.flush() + ("" if is_cut else END))
        is_in_call = self._is_in_markup and self._markup.call in self._cursor.opening
        unfinished = self._cursor.release_all()
        return parts._replace(answer=parts.answer + self._text(unfinished * is_in_call).answer)

    def _read(self, place: Place) -> Iterator[Parts | None]:
        """Yields None whenever it needs more text."""
        cursor = self._cursor
        while True:
            if place == "between":
                yield from cursor.skip_space()
                cursor.release()
            for _ in cursor.take_until(*self.marks.values()):
                yield self._route(cursor.release())
                yield None
            yield self._route(cursor.release())
            if (yield from cursor.sees(END)):
                return
            self._is_in_markup, self._thought = True, None
            self._gap = "\n\n" if self._has_answered else ""
            try:
                found = yield from self._markup.read(cursor, self._tools)
            except NoCallError:
                found, self._is_in_markup = "answer", False
                yield self._text(cursor.release())
            written, self._is_in_markup = cursor.release(), False
            place = "between" if isinstance(found, ToolCall) else found
            if isinstance(found, ToolCall):
                yield self._call(found) if self._tools.allows(found.name) else self._text(written)
            elif place == "reasoning":
                self._thought = Thought("", gap="\n\n" if self._has_reasoned else "")

    def _route(self, text: str) -> Parts:
        if self._thought is None:
            return self._text(text)
        text = self._thought.push(text)
        self._has_reasoned |= bool(text)
        return Parts(reasoning=text)

    def _text(self, text: str) -> Parts:
        if text:
            text, self._gap, self._has_answered = self._gap + text, "", True
        return Parts(answer=text)

    def _call(self, call: ToolCall) -> Parts:
        is_kept, self._has_called = self._tools.is_parallel or not self._has_called, True
        return Parts(calls=(call,) if is_kept else ())
