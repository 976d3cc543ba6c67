"""Tells a model's reasoning, answer and tool calls apart as tokens come."""

from collections.abc import Sequence

from ouzel.text.calls import dsml, gemma, glm, harmony, json_list, qwen, sections
from ouzel.text.calls.scanner import Found, Scanner
from ouzel.text.calls.syntax import Offer, Syntax
from ouzel.text.dialects import SyntaxName
from ouzel.text.reasoning import Parts, ReasoningParser
from ouzel.text.tokenizer import Tokenizer
from ouzel.text.tools import Toolbox

SYNTAXES: dict[SyntaxName, Syntax] = {
    "deepseek-v3": sections.DEEPSEEK_V3.syntax(),
    "deepseek-v3.1": sections.DEEPSEEK_V3_1.syntax(),
    "dsml": dsml.SYNTAX,
    "gemma": gemma.SYNTAX,
    "glm": glm.SYNTAX,
    "harmony": harmony.SYNTAX,
    "json": json_list.SYNTAX,
    "kimi": sections.KIMI.syntax(calls_while_reasoning=True),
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
        return harmony.ChannelParser(tokenizer, offer)
    return AnswerParser(tokenizer, chat_prompt, offer)


class AnswerParser:
    """A call is held back until it is whole. One that never is comes back as text."""

    def __init__(
        self, tokenizer: Tokenizer, chat_prompt: Sequence[int] | None, offer: Offer
    ) -> None:
        self._syntax = SYNTAXES[tokenizer.dialect.calls]
        self._offer, toolbox = offer, offer.toolbox
        marks = self._syntax.marker_ids(tokenizer) if toolbox.allowed else {}
        stand_ins = {token: mark for mark, token in marks.items()}
        self._reasoning = ReasoningParser(tokenizer, chat_prompt, stand_ins)
        self._spellings = str.maketrans(dict(self._syntax.markers))
        self._answer = Scanner(self._syntax, self._offer) if toolbox.allowed else None
        # A grammar leaves reasoning free, so a call in there would escape it.
        self._scans_thoughts = self._syntax.calls_while_reasoning and not self._offer.is_guided
        self._thought: Scanner | None = None
        self._has_called = False

    def push(self, token: int) -> Parts:
        """The text and the calls that this token completes."""
        parts = self._reasoning.push(token)
        if self._answer is None:
            return parts
        thought = self._push_thought(parts.reasoning)
        if self._thought and not self._reasoning.is_reasoning:
            thought = _join(thought, self._thought.flush(is_cut=True))  # only whole calls count
            self._thought = None
        return self._parts(thought, self._answer.push(parts.answer))

    def flush(self, is_cut: bool = False) -> Parts:
        """Call it once, at the end. `is_cut` says that the model had not finished."""
        parts = self._reasoning.flush()
        if self._answer is None:
            return parts
        thought = self._push_thought(parts.reasoning)
        if self._thought:
            thought = _join(thought, self._thought.flush(is_cut))
        answer = _join(self._answer.push(parts.answer), self._answer.flush(is_cut))
        return self._parts(thought, answer)

    def _push_thought(self, text: str) -> Found:
        if not text or not self._scans_thoughts:
            return text.translate(self._spellings), []
        self._thought = self._thought or Scanner(self._syntax, self._offer)
        return self._thought.push(text)

    def _parts(self, thought: Found, answer: Found) -> Parts:
        calls = thought[1] + answer[1]
        if not self._offer.toolbox.is_parallel:
            calls = [] if self._has_called else calls[:1]
        self._has_called |= bool(calls)
        return Parts(thought[0], answer[0], tuple(calls))


def _join(first: Found, second: Found) -> Found:
    return first[0] + second[0], first[1] + second[1]
