"""Tells a model's reasoning, answer and tool calls apart as tokens come."""

from collections.abc import Sequence

from ouzel.chat.calls.cursor import BEGIN
from ouzel.chat.calls.names import NameCheck
from ouzel.chat.calls.splitter import Segment, Splitter
from ouzel.chat.calls.syntax import CallSyntax
from ouzel.chat.format import ChatTokenizer, OutputParser, Parts
from ouzel.chat.reasoning import ReasoningParser
from ouzel.chat.tools import ToolCall, ToolConfig

Found = tuple[str, list[ToolCall]]  # text to show, and finished calls


def make_parser(
    tokenizer: ChatTokenizer, chat_prompt: Sequence[int] | None, tools: ToolConfig
) -> OutputParser:
    """The parser for one answer. `chat_prompt` is None for a raw prompt: all is then text."""
    if (channels := tokenizer.format.channels) and chat_prompt is not None:
        return channels.make_parser(tokenizer, chat_prompt, tools)
    return AnswerParser(tokenizer, chat_prompt, tools)


class AnswerParser:
    """The usual `OutputParser`. It holds a call back until it is whole, or else returns its text.

    A call inside the reasoning counts only if the answer ends there.
    """

    def __init__(
        self, tokenizer: ChatTokenizer, chat_prompt: Sequence[int] | None, tools: ToolConfig
    ) -> None:
        self._syntax = syntax = tokenizer.format.calls
        self._tools = tools
        ids = syntax.special_ids(tokenizer) if self._tools.allowed else {}
        self.marks = {token: mark for mark, token in ids.items()}
        self._reasoning = reasoning = ReasoningParser(tokenizer, chat_prompt, self.marks)
        self._thoughts = ThoughtScanner(syntax, tools, reasoning.before.reasoning)
        self._answer = Scanner(syntax, tools, reasoning.before.answer)
        self._begin = BEGIN if BEGIN in syntax.special_tokens and not tools.has_schema else ""
        if not reasoning.has_answered:
            self._answer.push(self._begin)
        self._has_called = False

    @property
    def is_quoting(self) -> bool:
        return not self._reasoning.is_reasoning and self._answer.splitter.is_quoting

    def name_check(self) -> NameCheck | None:
        splitter = (self._thoughts if self._reasoning.is_reasoning else self._answer).splitter
        if not splitter or not (opening := splitter.opening):
            return None
        names = (tool.name for tool in self._tools.allowed)
        return NameCheck(self._syntax.name_prefixes, names, opening, self._reasoning.pending)

    def push(self, token: int) -> Parts:
        parts = self._reasoning.push(token)
        if not self._tools.allowed:
            return parts
        reasoning = self._thoughts.push(parts.reasoning)
        if not self._reasoning.is_reasoning:
            reasoning += self._thoughts.end_thought(is_cut=True)  # only whole calls count
        if parts.answer.strip():
            reasoning += self._thoughts.give_back()
        begin = self._begin if token == self._reasoning.closer else ""
        return self._parts(reasoning, [], self._answer.push(parts.answer + begin))

    def flush(self, is_cut: bool = False) -> Parts:
        parts = self._reasoning.flush()
        if not self._tools.allowed:
            return parts
        reasoning = self._thoughts.push(parts.reasoning) + self._thoughts.end_thought(is_cut)
        if is_cut or parts.answer.strip():
            reasoning += self._thoughts.give_back()
        found = self._answer.push(parts.answer), self._answer.flush(is_cut)
        return self._parts(reasoning, self._thoughts.calls, *found)

    def _parts(self, reasoning: str, reasoned: list[ToolCall], *answers: Found) -> Parts:
        calls = reasoned + [call for _, calls in answers for call in calls]
        if not self._tools.is_parallel:
            calls = [] if self._has_called else calls[:1]
        self._has_called |= bool(calls)
        return Parts(reasoning, "".join(text for text, _ in answers), tuple(calls))


class Scanner:
    """Finds the calls in an answer. Text passes at once, except white space around a call."""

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
    """Finds the calls in reasoning, and holds them back: any later text makes them mere drafts."""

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
