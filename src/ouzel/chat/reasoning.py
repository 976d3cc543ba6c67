"""Separates reasoning from the answer as tokens come, by special tokens and not by their text."""

from collections.abc import Mapping, Sequence

from ouzel.chat.format import ChatTokenizer, Parts
from ouzel.tokenizer.streaming import Detokenizer


class ReasoningParser:
    """Decodes a token at a time, without the reasoning's special tokens and their blank lines."""

    def __init__(
        self,
        tokenizer: ChatTokenizer,
        chat_prompt: Sequence[int] | None,
        stand_ins: Mapping[int, str] | None = None,
    ) -> None:
        """`chat_prompt` is None for a raw prompt, after which everything is the answer.

        `stand_ins` replace the text of some tokens, so that they can be told from look-alikes.
        """
        self._detokenizer = Detokenizer(tokenizer)
        self._stand_ins = stand_ins or {}
        self.opener = self.closer = None
        self.label, self._recurs = "", False
        self._thought: Thought | None = None
        self._has_reasoned = self.has_answered = self._follows_closer = False
        self._lead: str | None = None  # the answer's start, while it may turn out to be reasoning
        self.before = Parts()  # the text after the prompt's last special token
        self.is_past_reasoning = False  # that token was the closer
        if chat_prompt is not None:
            if style := tokenizer.format.reasoning:
                self.opener = tokenizer.added_ids[style.opener]
                self.closer = tokenizer.added_ids[style.closer]
                self.label, self._recurs = style.label, style.recurs
            self._resume(tokenizer, chat_prompt)

    @property
    def is_reasoning(self) -> bool:
        return self._thought is not None

    @property
    def pending(self) -> bytes:
        """The bytes that have been decoded or held back, but not yet returned."""
        held = self._thought.held if self._thought else ""
        return held.encode(errors="replace") + self._detokenizer.pending

    def push(self, token: int) -> Parts:
        """The text that this token completes."""
        if token in self._stand_ins:
            return self._route(self._end_lead() + self._stand_ins[token])
        if token not in (self.opener, self.closer) or (self.has_answered and not self._recurs):
            return self._route(self._detokenizer.push(token))
        self._lead = self._lead and self._lead.lstrip("\n")
        parts = self._route(self._end_lead())
        if token == self.closer:
            self._thought, self._follows_closer = None, not self.has_answered
            self._lead = None if self.has_answered else ""
        elif self._thought is None or not self._thought.has_begun:
            self._thought = Thought(self.label, gap="\n\n" if self._has_reasoned else "")
        return parts

    def flush(self) -> Parts:
        """The text that was held back, with U+FFFD if the tokens ended inside a character."""
        lead, self._lead = self._lead or "", None
        return self._route(lead + self._detokenizer.flush())

    def _resume(self, tokenizer: ChatTokenizer, prompt: Sequence[int]) -> None:
        """Start where the prompt ends: before the answer, in the reasoning, or in the answer."""
        start, text = last_text(tokenizer, prompt)
        last = prompt[start - 1] if start else -1
        if last == self.opener:
            self._thought, self.before = Thought(self.label, "", text), Parts(reasoning=text)
            self._has_reasoned = self._thought.has_begun
            return
        self.before, self.is_past_reasoning = Parts(answer=text), last == self.closer
        self._follows_closer = self.is_past_reasoning and not text
        self.has_answered = self.is_past_reasoning and bool(text.strip())
        if self.closer is not None and not self.has_answered:
            self._lead = ""

    def _end_lead(self) -> str:
        """Release held text before a special token. Gemma may begin a thought with just a label."""
        lead, self._lead = self._lead or "", None
        if self.label and lead.lstrip("\n").startswith(self.label.rstrip()):
            self._thought = Thought(self.label, gap="\n\n" if self._has_reasoned else "")
            lead = lead.lstrip("\n")
        return lead + self._detokenizer.flush()

    def _route(self, text: str) -> Parts:
        if self._thought is not None:
            text = self._thought.push(text)
            self._has_reasoned |= bool(text)
            return Parts(reasoning=text)
        if self._lead is not None:
            self._lead += text
            start = self._lead.lstrip("\n")  # GLM 4.5 opens its reasoning on a new line
            if self.label.startswith(start) or (self.label and start.startswith(self.label)):
                return Parts()
            text, self._lead = self._lead, None
        if self._follows_closer:
            text = text.lstrip("\n")
            self._follows_closer = not text
        self.has_answered |= bool(text.strip())
        return Parts(answer=text)


def skip_reasoning(tokenizer: ChatTokenizer, chat_prompt: Sequence[int]) -> list[int]:
    """The tokens after which the answer itself begins, for a model that would reason first."""
    text, style = "", tokenizer.format.reasoning
    if channels := tokenizer.format.channels:
        text = channels.skip_reasoning(tokenizer, chat_prompt)
    elif style and ReasoningParser(tokenizer, chat_prompt).is_reasoning:
        text = f"{style.closer}\n\n"
    return tokenizer.encode(text)[len(tokenizer.encode("")) :] if text else []


def last_text(tokenizer: ChatTokenizer, prompt: Sequence[int]) -> tuple[int, str]:
    """Where the text after the prompt's last special token starts, and that text."""
    added = {token: text for text, token in tokenizer.added_ids.items()}
    found = (at for at in reversed(range(len(prompt))) if prompt[at] in added)
    start = next((at + 1 for at in found if tokenizer.special_tokens.count(added[prompt[at]])), 0)
    return start, tokenizer.decode(prompt[start:])


class Thought:
    """One block of reasoning, without its label and the white space at its ends."""

    def __init__(self, label: str, gap: str, before: str = "") -> None:
        """`gap` separates it from an earlier block. `before` is its start, in the prompt."""
        self._label = label
        self._gap = gap
        self.held = ""
        self.has_begun = False
        if self.push(before):
            self.held = ""

    def push(self, text: str) -> str:
        text = self.held + text
        if not self.has_begun:
            body = text.removeprefix(self._label).lstrip()
            if not body or self._label.startswith(text):
                self.held = text
                return ""
            text, self.has_begun = self._gap + body, True
        shown = text.rstrip()
        self.held = text[len(shown) :]
        return shown
