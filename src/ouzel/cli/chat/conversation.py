"""All that was said, and the part of it that the model still sees."""

from collections.abc import Callable
from dataclasses import dataclass

from ouzel.cli import display
from ouzel.errors import BudgetError, ContextError
from ouzel.llm.results import Answer

Message = dict[str, str]


@dataclass
class Conversation:
    messages: list[Message]  # the system's first, if there is one
    forgotten: int = 0  # how many of the first turns no longer fit in the context

    @property
    def opening(self) -> list[Message]:
        return [message for message in self.messages[:1] if message["role"] == "system"]

    @property
    def turns(self) -> list[Message]:
        return self.messages[len(self.opening) :]

    @property
    def questions(self) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == "user"]

    def ask(self, text: str, respond: Callable[[list[Message]], Answer]) -> Answer:
        """Add a question and its answer. If there is no answer, nothing changes."""
        question = {"role": "user", "content": text}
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
                # Half of the exchanges at once, since the rest has to be processed again.
                first = later[(len(later) - 1) // 2]
        if count := sum(turn["role"] == "user" for turn in turns[self.forgotten : first]):
            display.note(f"the context was full, so the oldest {count} exchange(s) were forgotten")

        reasoning = {"reasoning_content": answer.reasoning} if answer.reasoning else {}
        self.messages += [question, {"role": "assistant", "content": answer.text, **reasoning}]
        self.forgotten = first
        return answer


def _without_reasoning(turn: Message) -> Message:
    # Saying that there is none keeps a template from looking for it in the answer.
    return {**turn, "reasoning_content": ""} if turn["role"] == "assistant" else turn
