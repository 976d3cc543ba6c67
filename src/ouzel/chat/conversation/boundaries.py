"""Finds where in a prompt a later one is likely to part from it: at the ends of certain messages.

A message ends where the next turn's marker stands. What that marker is, and how long the generation
prompt, is learned from samples, so that the conversation itself is written only once.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile

from ouzel.chat.conversation.samples import ANSWER, CALL, FOLLOW_UP, QUESTION, RESULT
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.messages import Message
from ouzel.errors import RequestError

Write = Callable[[list[Message], bool], str]  # with or without the generation prompt

_HEADER_TOKENS = 32  # from a turn's marker, within which its role is known


class Boundaries:
    """For one template, with one setting of its variables."""

    def __init__(self, write: Write, tokenizer: ChatTokenizer) -> None:
        self._tokenizer = tokenizer
        asked, called = [QUESTION], [QUESTION, CALL, RESULT]
        ending = self._generation_prompt(write, asked)
        self._ending_tokens = len(ending)
        self._ending_tokens_after_results = len(self._generation_prompt(write, called))

        chat = _attempt(write, [QUESTION, ANSWER, FOLLOW_UP])
        markers = [m for m in (tokenizer.decode(ending[:1]), *tokenizer.format.turns) if m]
        self._user = _header(chat, markers, FOLLOW_UP, after=ANSWER)
        self._assistant = _header(chat, markers, ANSWER, after=QUESTION)
        self._result = _header(_attempt(write, called), markers, RESULT, after=QUESTION)
        openers = markers if self._user and self._assistant else []
        self._openers = {tokenizer.added_ids[m] for m in openers if m in tokenizer.added_ids}

    def find(self, tokens: Sequence[int], last_role: str, opens_turn: bool) -> tuple[int, ...]:
        """The ends of the system prompt, of the user's last message and of the last two."""
        ending = self._ending_tokens_after_results if last_role == "tool" else self._ending_tokens
        end = len(tokens) - max(ending, 1)  # a token must be left to give logits
        if not opens_turn:  # the last turn is unfinished
            openers = (at for at in reversed(range(1, len(tokens))) if tokens[at] in self._openers)
            end = next(openers, len(tokens) - 1)
        starts = [at for at in range(end) if tokens[at] in self._openers]
        roles = [self._role(tokens[at : at + _HEADER_TOKENS]) for at in starts]
        ends = [*starts[1:], end]

        found = {end, *ends[-2:]}
        if system_turns := len(list(takewhile(lambda role: role is None, roles))):
            found.add(ends[system_turns - 1])
        found.update([ends[turn] for turn, role in enumerate(roles) if role == "user"][-1:])
        return tuple(sorted(at for at in found if at > 0))

    def _role(self, start: Sequence[int]) -> str | None:
        text = self._tokenizer.decode(start)
        if text.startswith(self._user):  # Qwen's results too come in a user's turn
            is_result = len(self._result) > len(self._user) and text.startswith(self._result)
            return "tool" if is_result else "user"
        return "assistant" if text.startswith(self._assistant) else None

    def _generation_prompt(self, write: Write, messages: list[Message]) -> list[int]:
        """Some templates write it whether asked to or not, but none before a past answer."""
        prompt, *others = (
            self._tokenizer.encode(text)
            for text in (
                _attempt(write, messages, add_generation_prompt=True),
                _attempt(write, messages),
                _attempt(write, [*messages, ANSWER]),
            )
        )
        return prompt[min(_shared_tokens(prompt, other) for other in others) :]


def _attempt(write: Write, messages: list[Message], add_generation_prompt: bool = False) -> str:
    try:
        return write(messages, add_generation_prompt)
    except RequestError:
        return ""


def _header(text: str, markers: list[str], message: Message, after: Message) -> str:
    """What the template writes from the marker that opens a message up to its content, if any."""
    between, found, _ = text.partition(after["content"])[2].partition(message["content"])
    start = max(map(between.rfind, markers), default=-1)
    return between[start:] if found and start >= 0 else ""


def _shared_tokens(first: list[int], second: list[int]) -> int:
    pairs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
