"""Decides what becomes of the calls in an answer, and of those in reasoning."""

from ouzel.chat.calls.splitter import Segment, Splitter
from ouzel.chat.calls.syntax import CallSyntax
from ouzel.chat.tools import ToolCall, ToolConfig

Found = tuple[str, list[ToolCall]]


class Scanner:
    """For an answer. Text passes at once, but for white space that may turn out to frame a call."""

    def __init__(self, syntax: CallSyntax, tools: ToolConfig, before: str = "") -> None:
        self.splitter = Splitter(syntax, tools, before)
        self._space: list[str] = []
        self._has_text = self._follows_call = False

    def push(self, text: str) -> Found:
        return self._take(self.splitter.push(text))

    def flush(self, is_cut: bool) -> Found:
        text, calls = self._take(self.splitter.flush(is_cut))
        return text + "".join(self._space), calls

    def _take(self, segments: list[Segment]) -> Found:
        shown, calls = [], []
        for segment in segments:
            if segment.call:
                calls.append(segment.call)
                self._space, self._follows_call = [], True
            elif not segment.is_markup:
                shown.append(self._show(segment.text))
        return "".join(shown), calls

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


class ThoughtScanner:
    """For reasoning. It holds calls back, since any text after them makes them mere drafts."""

    def __init__(self, syntax: CallSyntax, tools: ToolConfig, before: str) -> None:
        self._syntax, self._tools, self._before = syntax, tools, before
        self.splitter: Splitter | None = None  # while a thought is open
        self.calls: list[ToolCall] = []  # those that nothing has followed
        self._held: list[str] = []

    def push(self, text: str) -> str:
        if not text:
            return ""
        if self.splitter is None:
            self.splitter = Splitter(self._syntax, self._tools, self._before, is_reasoning=True)
        return self._take(self.splitter.push(text))

    def end_thought(self, is_cut: bool) -> str:
        splitter, self.splitter, self._before = self.splitter, None, ""
        return self._take(splitter.flush(is_cut)) if splitter else ""

    def give_back(self) -> str:
        """Drop the calls, and return their text."""
        text = "".join(self._held)
        body = text.rstrip()
        self.calls, self._held = [], [text[len(body) :]]
        return body

    def _take(self, segments: list[Segment]) -> str:
        shown = []
        for segment in segments:
            self._held.append(segment.text)
            if segment.call:
                self.calls.append(segment.call)
            elif not segment.is_markup and segment.text.strip():
                shown.append(self.give_back())
        return "".join(shown)
