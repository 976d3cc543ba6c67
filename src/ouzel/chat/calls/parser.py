"""Tells a model's reasoning, answer and tool calls apart as tokens come."""

from collections.abc import Sequence

from ouzel.chat.calls.cursor import BEGIN
from ouzel.chat.calls.names import NameCheck
from ouzel.chat.calls.scanner import Found, Scanner, ThoughtScanner
from ouzel.chat.format import ChatTokenizer, Parser, Parts
from ouzel.chat.reasoning import ReasoningParser
from ouzel.chat.tools import ToolCall, ToolConfig


def make_parser(
    tokenizer: ChatTokenizer, chat_prompt: Sequence[int] | None, tools: ToolConfig
) -> Parser:
    """Without a `chat_prompt`, which a template wrote, everything is text."""
    if (channels := tokenizer.format.channels) and chat_prompt is not None:
        return channels.make_parser(tokenizer, chat_prompt, tools)
    return AnswerParser(tokenizer, chat_prompt, tools)


class AnswerParser:
    """The usual `Parser`. A call is held back until it is whole.

    One that never is comes back as text. A call in the reasoning counts only if
    the answer ends there.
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
        if not splitter or not (head := splitter.head):
            return None
        names = (tool.name for tool in self._tools.allowed)
        return NameCheck(self._syntax.name_prefixes, names, head, self._reasoning.pending)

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
