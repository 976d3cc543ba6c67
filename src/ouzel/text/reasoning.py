"""Tells a model's reasoning from its answer as tokens come. Only markers count, not look-alikes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ouzel.text.streaming import Detokenizer
from ouzel.text.tokenizer import Tokenizer
from ouzel.text.tools import ToolCall

_OPENING_TOKENS = 16  # at the end of a prompt, in which it may open the reasoning


class Parts(NamedTuple):
    reasoning: str = ""
    answer: str = ""
    calls: tuple[ToolCall, ...] = ()


class ReasoningParser:
    """Decodes a token at a time, without the markers and the blank lines that come with them."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        chat_prompt: Sequence[int] | None,
        stand_ins: Mapping[int, str] | None = None,
    ) -> None:
        """Without a `chat_prompt`, which a template wrote, everything is the answer.

        `stand_ins` replace the text of some tokens, so that they can be told from look-alikes.
        """
        self._detokenizer = Detokenizer(tokenizer)
        self._stand_ins = stand_ins or {}
        self._opener = self._closer = None
        self._label, self._recurs = "", False
        self._thought: Thought | None = None
        self._has_reasoned = self._has_answered = self._follows_marker = False
        self._lead: str | None = None  # line breaks at the start, which may precede reasoning
        if chat_prompt is not None and (style := tokenizer.dialect.reasoning):
            self._opener = tokenizer.added_ids[style.opener]
            self._closer = tokenizer.added_ids[style.closer]
            self._label, self._recurs = style.label, style.recurs
            self._resume(tokenizer, list(chat_prompt[-_OPENING_TOKENS:]))

    @property
    def is_reasoning(self) -> bool:
        return self._thought is not None

    def push(self, token: int) -> Parts:
        """The text that this token completes."""
        if token in self._stand_ins:
            return self._route(self._detokenizer.flush() + self._stand_ins[token])
        if token not in (self._opener, self._closer) or (self._has_answered and not self._recurs):
            return self._route(self._detokenizer.push(token))
        self._lead = None
        parts = self.flush()
        if token == self._closer:
            self._thought, self._follows_marker = None, not self._has_answered
        elif self._thought is None:
            self._thought = Thought(self._label, gap="\n\n" if self._has_reasoned else "")
        return parts

    def flush(self) -> Parts:
        """U+FFFD if the tokens ended inside a character."""
        lead, self._lead = self._lead or "", None
        return self._route(lead + self._detokenizer.flush())

    def _resume(self, tokenizer: Tokenizer, ending: list[int]) -> None:
        """Start inside the reasoning, if the prompt ends by opening it."""
        self._follows_marker = ending[-1:] == [self._closer]
        if self._opener in ending:
            after = tokenizer.decode(ending[len(ending) - ending[::-1].index(self._opener) :])
            if self._label.startswith(after.rstrip()):
                self._thought = Thought(self._label, gap="")
                self._thought.push(after)
        if self._thought is None:
            self._lead = ""  # GLM 4.5 opens its reasoning on a new line

    def _route(self, text: str) -> Parts:
        if self._thought is not None:
            text = self._thought.push(text)
            self._has_reasoned |= bool(text)
            return Parts(reasoning=text)
        if self._lead is not None:
            if not text.strip("\n"):
                self._lead += text
                return Parts()
            text, self._lead = self._lead + text, None
        if self._follows_marker:
            text = text.lstrip("\n")
            self._follows_marker = not text
        self._has_answered |= bool(text.strip())
        return Parts(answer=text)


def skip_reasoning(tokenizer: Tokenizer, chat_prompt: Sequence[int]) -> list[int]:
    """The tokens after which the answer itself begins, for a model that would reason first."""
    text, style = "", tokenizer.dialect.reasoning
    if tokenizer.dialect.calls == "harmony":
        text = "<|channel|>final<|message|>"
    elif style and ReasoningParser(tokenizer, chat_prompt).is_reasoning:
        text = f"{style.closer}\n\n"
    return tokenizer.encode(text)[len(tokenizer.encode("")) :] if text else []


class Thought:
    """One block of reasoning, without its label and the white space at its ends."""

    def __init__(self, label: str, gap: str) -> None:
        """`gap` sets it apart from an earlier block."""
        self._label = label
        self._gap = gap
        self._held = ""
        self._has_begun = False

    def push(self, text: str) -> str:
        text = self._held + text
        if not self._has_begun:
            body = text.removeprefix(self._label).lstrip()
            if not body or self._label.startswith(text):
                self._held = text
                return ""
            text, self._has_begun = self._gap + body, True
        shown = text.rstrip()
        self._held = text[len(shown) :]
        return shown
