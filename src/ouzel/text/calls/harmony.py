"""gpt-oss's answers: a row of messages, whose headers say if each is reasoning, text or a call.

<|channel|>analysis<|message|>I should look.<|end|>
<|start|>assistant<|channel|>commentary to=functions.weather<|message|>{"city": "Oslo"}<|call|>
"""

import re
from contextlib import suppress

from ouzel.text.calls.arguments import typed
from ouzel.text.calls.cursor import CLOSE, MARKS, SPARE, NoCallError
from ouzel.text.calls.syntax import Function, Offer, Syntax, as_json
from ouzel.text.calls.values import parse_value
from ouzel.text.reasoning import Parts, Thought
from ouzel.text.streaming import Detokenizer
from ouzel.text.tokenizer import Tokenizer
from ouzel.text.tools import ToolCall

START, CHANNEL, CONSTRAIN, MESSAGE = SPARE[:4]
NAME = re.compile(rf"[^\s{MARKS}]*")
NAMESPACE = "functions."

_MARKERS = {
    START: "<|start|>", CHANNEL: "<|channel|>", CONSTRAIN: "<|constrain|>",
    MESSAGE: "<|message|>", CLOSE: "<|end|>",
}  # fmt: skip
_CHANNELS = ("analysis", "commentary", "final")
_HEADER_WORDS = re.compile(rf"(\s|assistant|{'|'.join(_CHANNELS)}|json|to=[\w.-]+)*")


class ChannelParser:
    """Like `AnswerParser`. Commentary that has no recipient is a preamble, which is text."""

    def __init__(self, tokenizer: Tokenizer, offer: Offer) -> None:
        self._detokenizer = Detokenizer(tokenizer)
        self._offer = offer
        self._marks = {token: mark for mark, token in SYNTAX.marker_ids(tokenizer).items()}
        self._marks |= dict.fromkeys(tokenizer.stop_ids, CLOSE)
        self._is_in_header = True
        self._held: list[str] = []  # the header, or the arguments of a call
        self._recipient = ""
        self._thought: Thought | None = None
        self._has_reasoned = self._has_answered = False
        self._gap = ""  # sets this message's text apart from an earlier one's

    def push(self, token: int) -> Parts:
        if (mark := self._marks.get(token)) is None:
            return self._route(self._detokenizer.push(token))
        if mark == CLOSE or (mark in (START, CHANNEL) and not self._is_in_header):
            return self.flush()
        if self._is_in_header:
            self._held += [self._detokenizer.flush(), " "]
            if mark == MESSAGE:
                self._begin_body()
        return Parts()

    def flush(self, is_cut: bool = False) -> Parts:
        """End the message. A header that never ended may hide an answer."""
        parts, held = self._route(self._detokenizer.flush()), "".join(self._held)
        if self._is_in_header:
            parts = self._text("" if is_cut else _HEADER_WORDS.sub("", held, count=1))
        elif self._recipient:
            call = None if is_cut else self._call(held)
            parts = Parts(calls=(call,)) if call else self._text(held)
        self._is_in_header, self._held, self._thought = True, [], None
        self._gap = "\n\n" if self._has_answered else ""
        return parts

    def _begin_body(self) -> None:
        words = "".join(self._held).split()
        self._is_in_header, self._held = False, []
        recipients = [word[3:] for word in words if word[:3] == "to=" and word != "to=assistant"]
        self._recipient = recipients[-1].removeprefix(NAMESPACE) if recipients else ""
        if [word for word in words if word in _CHANNELS][-1:] == ["analysis"]:
            self._thought = Thought(label="", gap="\n\n" if self._has_reasoned else "")

    def _route(self, text: str) -> Parts:
        if self._is_in_header or self._recipient:
            self._held.append(text)
            return Parts()
        if self._thought is None:
            return self._text(text)
        text = self._thought.push(text)
        self._has_reasoned |= bool(text)
        return Parts(reasoning=text)

    def _text(self, text: str) -> Parts:
        if text:
            text, self._gap, self._has_answered = self._gap + text, "", True
        return Parts(answer=text)

    def _call(self, text: str) -> ToolCall | None:
        name = self._recipient
        with suppress(NoCallError):
            arguments = parse_value(text.strip() or "{}")
            if isinstance(arguments, dict) and self._offer.toolbox.allowed:
                return ToolCall(name=name, arguments=typed(arguments, self._offer.shape(name)))
        return None


def _write(calls: list[Function]) -> str:
    return f"{CLOSE}{START}assistant".join(
        f"{CHANNEL}commentary to={NAMESPACE}{call['name']}{MESSAGE}{as_json(call['arguments'])}"
        for call in calls
    )


SYNTAX = Syntax(_MARKERS, _write)
