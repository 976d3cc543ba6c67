"""A chat's messages, as many as fit in the context, and the plain chat that pipes get."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import click

from ouzel.cli import display
from ouzel.cli.console import note
from ouzel.cli.options import opening_messages
from ouzel.errors import BudgetError, ContextError, ReadError, RequestError
from ouzel.images.source import Image
from ouzel.llm.model import Model
from ouzel.llm.results import Answer

Message = dict[str, Any]  # its values are strings, but a question's `images` are `Image`s

_LEAVE_KEYS = "Ctrl-Z then Enter" if sys.platform == "win32" else "Ctrl-D"


@dataclass
class Transcript:
    messages: list[Message]  # the system's first, if there is one
    forgotten: int = 0  # how many of the first turns no longer fit in the context

    @property
    def opening(self) -> list[Message]:
        return [message for message in self.messages[:1] if message["role"] == "system"]

    @property
    def turns(self) -> list[Message]:
        return self.messages[len(self.opening) :]

    def ask(
        self, text: str, respond: Callable[[list[Message]], Answer], images: Sequence[Image] = ()
    ) -> Answer:
        """Add a question and its answer. If there is no answer, nothing changes."""
        question: Message = {"role": "user", "content": text}
        if images:
            question["images"] = [*images]
        turns = [*map(_without_reasoning, self.turns), question]
        first = self.forgotten
        while True:
            try:
                answer = respond(self.opening + turns[first:])
                break
            except (BudgetError, ContextError):  # too long to tokenize, or to hold
                later = [at for at in range(first + 1, len(turns)) if turns[at]["role"] == "user"]
                if not later:
                    raise
                # Drop half of the exchanges at once, since the rest needs a new prefill.
                first = later[(len(later) - 1) // 2]
        if count := sum(turn["role"] == "user" for turn in turns[self.forgotten : first]):
            note(f"the context was full, so the oldest {count} exchange(s) were forgotten")

        reasoning = {"reasoning_content": answer.reasoning} if answer.reasoning else {}
        self.messages += [question, {"role": "assistant", "content": answer.text, **reasoning}]
        self.forgotten = first
        return answer

    def retry(self, respond: Callable[[list[Message]], Answer]) -> Answer:
        """Answer the last question anew. The old answer stays until there is a new one."""
        asked = [at for at, message in enumerate(self.messages) if message["role"] == "user"]
        if not asked:
            raise RequestError("there is no message to answer again; send one first")
        earlier = Transcript(self.messages[: asked[-1]], self.forgotten)
        question = self.messages[asked[-1]]
        answer = earlier.ask(question["content"], respond, question.get("images", ()))
        self.messages, self.forgotten = earlier.messages, earlier.forgotten
        return answer

    def set_system(self, text: str | None) -> None:
        self.messages = opening_messages(text) + self.turns


def converse_plainly(model: Model, options: dict[str, Any], conversation: Transcript) -> None:
    """Take each line of input as a turn, and print the answers as plain text."""
    is_typed = sys.stdin.isatty()
    respond = partial(display.show_answer, model, options=options)
    if is_typed:
        note(f"Ctrl-C stops an answer, and {_LEAVE_KEYS} leaves.")
    while True:
        try:
            if is_typed:  # `input` would write its prompt among the answers
                click.echo("> ", nl=False, err=True)
            if line := input().removeprefix("\ufeff").rstrip():
                display.show_ending(conversation.ask(line, respond), model)
        except EOFError:
            return
        except (KeyboardInterrupt, ReadError, RequestError) as error:
            if not is_typed:  # nobody is there to try again
                raise
            cause = f"error: {error}" if isinstance(error, Exception) else "\nstopped"
            note(f"{cause} (that turn is left out; {_LEAVE_KEYS} leaves)")


def _without_reasoning(turn: Message) -> Message:
    # An empty reasoning_content keeps a template from looking for reasoning in the answer.
    return {**turn, "reasoning_content": ""} if turn["role"] == "assistant" else turn
