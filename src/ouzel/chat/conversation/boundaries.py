"""Finds the prefix cache's checkpoints: the ends of messages, where the next prompt may differ.

A message ends at the special token that opens the next turn. That token, and the length of the
generation prompt, are learned from samples, so that the conversation is rendered only once.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile

from ouzel.chat.conversation.samples import ANSWER, CALL, FOLLOW_UP, QUESTION, RESULT
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.messages import Message

Write = Callable[[list[Message], bool], str]  # from messages and `add_generation_prompt`, or ""

_HEADER_TOKENS = 32  # at the start of a turn, which are enough to tell its role


class Boundaries:
    """How turns begin in one template, with one setting of its variables."""

    def __init__(self, write: Write, tokenizer: ChatTokenizer) -> None:
        self._tokenizer = tokenizer
        asked, called = [QUESTION], [QUESTION, CALL, RESULT]
        ending = self._generation_prompt(write, asked)
        self._ending_tokens = len(ending)
        self._ending_tokens_after_results = len(self._generation_prompt(write, called))

        chat = write([QUESTION, ANSWER, FOLLOW_UP], False)
        openers = [t for t in (tokenizer.decode(ending[:1]), *tokenizer.format.turns) if t]
        self._user = _header(chat, openers, FOLLOW_UP, after=ANSWER)
        self._assistant = _header(chat, openers, ANSWER, after=QUESTION)
        self._result = _header(write(called, False), openers, RESULT, after=QUESTION)
        known = openers if self._user and self._assistant else []
        self._openers = {tokenizer.added_ids[t] for t in known if t in tokenizer.added_ids}

    def find(self, tokens: Sequence[int], last_role: str, opens_turn: bool) -> tuple[int, ...]:
        """Where the system prompt, the user's last message and the last two messages end."""
        ending = self._ending_tokens_after_results if last_role == "tool" else self._ending_tokens
        end = len(tokens) - max(ending, 1)  # a token must be left to give logits
        if not opens_turn:  # the last turn is unfinished
            known = (at for at in reversed(range(1, len(tokens))) if tokens[at] in self._openers)
            end = next(known, len(tokens) - 1)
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
        """The tokens that open an answer. Some templates always add them, unless one follows."""
        texts = write(messages, True), write(messages, False), write([*messages, ANSWER], False)
        prompts = list(map(self._tokenizer.encode, texts))
        shared = takewhile(lambda ids: len(set(ids)) == 1, zip(*prompts, strict=False))
        return prompts[0][len(list(shared)) :]


def _header(text: str, openers: list[str], message: Message, after: Message) -> str:
    """What the template writes from a message's opening token up to its content, or ""."""
    between, found, _ = text.partition(after["content"])[2].partition(message["content"])
    start = max(map(between.rfind, openers), default=-1)
    return between[start:] if found and start >= 0 else ""
