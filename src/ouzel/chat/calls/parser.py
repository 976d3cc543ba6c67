"""Tells a model's reasoning, answer and tool calls apart as tokens come."""

from collections.abc import Sequence

from ouzel.chat.calls import dsml, gemma, glm, harmony, json_list, qwen, sections
from ouzel.chat.calls.cursor import BEGIN
from ouzel.chat.calls.names import NameCheck
from ouzel.chat.calls.scanner import Found, Scanner, ThoughtScanner
from ouzel.chat.calls.syntax import Offer, Syntax
from ouzel.chat.reasoning import Parts, ReasoningParser
from ouzel.chat.tools import Toolbox, ToolCall
from ouzel.tokenizer.dialects import SyntaxName
from ouzel.tokenizer.tokenizer import Tokenizer

SYNTAXES: dict[SyntaxName, Syntax] = {
    "deepseek-v3": sections.DEEPSEEK_V3.syntax(),
    "deepseek-v3.1": sections.DEEPSEEK_V3_1.syntax(),
    "dsml": dsml.SYNTAX,
    "gemma": gemma.SYNTAX,
    "glm": glm.SYNTAX,
    "harmony": harmony.SYNTAX,
    "json": json_list.SYNTAX,
    "kimi": sections.KIMI.syntax(),
    "qwen": qwen.SYNTAX,
    "qwen-json": qwen.JSON_SYNTAX,
}


def make_parser(
    tokenizer: Tokenizer,
    chat_prompt: Sequence[int] | None,
    toolbox: Toolbox,
    *,
    has_schema: bool = False,
) -> "AnswerParser | harmony.ChannelParser":
    """With `has_schema`, an answer that does not begin with a call is JSON, and holds none."""
    offer = Offer(toolbox, has_schema)
    if tokenizer.dialect.calls == "harmony" and chat_prompt is not None:
        return harmony.ChannelParser(tokenizer, chat_prompt, offer)
    return AnswerParser(tokenizer, chat_prompt, offer)


class AnswerParser:
    """A call is held back until it is whole. One that never is comes back as text.

    A call in the reasoning counts only if the answer ends there.
    """

    def __init__(
        self, tokenizer: Tokenizer, chat_prompt: Sequence[int] | None, offer: Offer
    ) -> None:
        self._syntax = syntax = SYNTAXES[tokenizer.dialect.calls]
        self._offer, self._toolbox = offer, offer.toolbox
        ids = syntax.marker_ids(tokenizer) if self._toolbox.allowed else {}
        self.marks = {token: mark for mark, token in ids.items()}
        self._reasoning = reasoning = ReasoningParser(tokenizer, chat_prompt, self.marks)
        self._thoughts = ThoughtScanner(syntax, offer, reasoning.before.reasoning)
        self._answer = Scanner(syntax, offer, reasoning.before.answer)
        self._begin = BEGIN if BEGIN in syntax.markers and not offer.has_schema else ""
        if not reasoning.has_answered:
            self._answer.push(self._begin)
        self._has_called = False

    @property
    def is_quoting(self) -> bool:
        """Whether the answer is inside code, where ordinary tokens open no call."""
        return not self._reasoning.is_reasoning and self._answer.splitter.is_quoting

    def name_check(self) -> NameCheck | None:
        """What the next token must pass, if the model may be at the name of a call."""
        splitter = (self._thoughts if self._reasoning.is_reasoning else self._answer).splitter
        if not splitter or not (head := splitter.head):
            return None
        names = (tool.name for tool in self._toolbox.allowed)
        return NameCheck(self._syntax.heads, names, head, self._reasoning.pending)

    def push(self, token: int) -> Parts:
        """The text and the calls that this token completes."""
        parts = self._reasoning.push(token)
        if not self._toolbox.allowed:
            return parts
        reasoning = self._thoughts.push(parts.reasoning)
        if not self._reasoning.is_reasoning:
            reasoning += self._thoughts.end_thought(is_cut=True)  # only whole calls count
        if parts.answer.strip():
            reasoning += self._thoughts.give_back()
        begin = self._begin if token == self._reasoning.closer else ""
        return self._parts(reasoning, [], self._answer.push(parts.answer + begin))

    def flush(self, is_cut: bool = False) -> Parts:
        """Call it once, at the end. `is_cut` says that the model had not finished."""
        parts = self._reasoning.flush()
        if not self._toolbox.allowed:
            return parts
        reasoning = self._thoughts.push(parts.reasoning) + self._thoughts.end_thought(is_cut)
        if is_cut or parts.answer.strip():
            reasoning += self._thoughts.give_back()
        found = self._answer.push(parts.answer), self._answer.flush(is_cut)
        return self._parts(reasoning, self._thoughts.calls, *found)

    def _parts(self, reasoning: str, reasoned: list[ToolCall], *answers: Found) -> Parts:
        calls = reasoned + [call for _, calls in answers for call in calls]
        if not self._toolbox.is_parallel:
            calls = [] if self._has_called else calls[:1]
        self._has_called |= bool(calls)
        return Parts(reasoning, "".join(text for text, _ in answers), tuple(calls))
