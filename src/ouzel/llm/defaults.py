"""The options that a request leaves out: those of the model's files, and else its publisher's."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from ouzel.chat.format import ChatTokenizer, Sampling
from ouzel.chat.formats import all_formats
from ouzel.engine.sampling_params import SamplingParams
from ouzel.formats import Checkpoint
from ouzel.llm.generation_config import read_generation_config
from ouzel.models import family_of


class SamplingDefaults:
    def __init__(self, checkpoint: Checkpoint, tokenizer: ChatTokenizer, template: str) -> None:
        self._tokenizer = tokenizer
        self._in_files, self.rules = read_generation_config(checkpoint, tokenizer.stop_ids)
        family, format = family_of(checkpoint), tokenizer.format
        by_family = {k: v for one in all_formats().values() for k, v in one.sampling.items()}
        sampling = by_family.get(format.true_families.get(family, family), Sampling({}))
        self._usual, self._unthinking, can_think = sampling
        if self._unthinking and not (can_think(template) if can_think else format.reasoning):
            self._usual, self._unthinking = self._unthinking, {}

    def fill(self, given: Mapping[str, Any], chat_prompt: Sequence[int] | None) -> SamplingParams:
        """A request's checked options, with the model's for those that it leaves out."""
        recommended = {**self._usual, **self._in_files}
        if {**self._in_files, **given}.get("temperature") == 0:  # the publisher's are for sampling
            recommended = self._in_files
        elif self._unthinking and self._turns_thinking_off(chat_prompt or ()):
            recommended = {**self._in_files, **self._unthinking}  # the files' are for thinking
        return SamplingParams(**{**recommended, **given})

    def _turns_thinking_off(self, prompt: Sequence[int]) -> bool:
        """Whether the turn that is being answered has an empty, closed block of reasoning."""
        tokenizer, style = self._tokenizer, self._tokenizer.format.reasoning
        if style is None:
            return False
        turn = list(takewhile(lambda token: token not in tokenizer.stop_ids, reversed(prompt)))
        if (closer := tokenizer.added_ids[style.closer]) not in turn:
            return False
        text = tokenizer.decode(reversed(turn[turn.index(closer) + 1 :]))
        return text.rstrip().endswith(style.opener)
