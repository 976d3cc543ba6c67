"""How far a job has come, and how long the rest will take."""

import time
from dataclasses import dataclass

from ouzel.batch.remarks import Remarks
from ouzel.batch.worker import Finished

_CHARACTERS_A_TOKEN = 4  # until some prompts have been counted


@dataclass
class Amount:
    requests: int = 0
    characters: int = 0

    def add(self, characters: int, sign: int = 1) -> None:
        self.requests += sign
        self.characters += sign * characters


class JobProgress:
    """Time goes by tokens, whose number is foreseen from the characters of the rows."""

    def __init__(self, answer_tokens: int) -> None:
        """`answer_tokens` are expected of each, until some have ended."""
        self.requests = 0  # in the input
        self.earlier = 0  # that a run before this one finished
        self.left = Amount()  # of this run
        self.beyond = Amount()  # its limit
        self.answered = Amount()
        self.remarks = Remarks()
        self.failures = self.prompt_tokens = self.output_tokens = 0
        self._answer_tokens = answer_tokens
        self._began = time.monotonic()

    @property
    def done(self) -> int:
        return self.earlier + self.answered.requests + self.failures

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def begin(self) -> None:
        self._began = time.monotonic()

    def add(self, finished: Finished) -> None:
        self.left.add(finished.characters, -1)
        self.remarks.add_unused(finished.unused_keys, finished.line)
        if finished.backend is None:
            self.failures += 1
        else:
            self.answered.add(finished.characters)
        self.prompt_tokens += finished.prompt_tokens
        self.output_tokens += finished.output_tokens

    def seconds_for(self, amount: Amount, begun_tokens: int = 0) -> float | None:
        """Of which so many tokens are done. None until there is a speed to go by."""
        if not (done_tokens := self.prompt_tokens + self.output_tokens + begun_tokens):
            return None
        seen = self.answered
        share = self.prompt_tokens / seen.characters if seen.characters else 1 / _CHARACTERS_A_TOKEN
        answer = self.output_tokens / seen.requests if seen.requests else self._answer_tokens
        tokens = amount.characters * share + amount.requests * answer
        return max(tokens - begun_tokens, amount.requests) * self.seconds / done_tokens
