"""One request inside the engine: its token ids, and what they have cost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ouzel.backends import Counters, Span
from ouzel.backends.held import HeldLogits, StepLogits
from ouzel.engine.images import PromptImage
from ouzel.engine.sampler import Sampler
from ouzel.errors import OuzelError
from ouzel.graph import Floats


@dataclass(frozen=True, kw_only=True)
class TokenPrompt:
    """Token ids, with what the scheduler and the prefix cache need to know about them."""

    tokens: list[int]
    context: int  # the most tokens that it and its answer may have
    images: tuple[PromptImage, ...] = ()  # in order. Their tokens are `ImageToken`s
    image_bytes: int = 0  # that those need beside the smallest step, until they have run
    image_gpu_bytes: int = 0  # likewise, on a GPU
    checkpoints: tuple[int, ...] = ()  # positions at which a later prompt is likely to differ
    cache_scope: str = ""  # only prompts with the same scope share the prefix cache
    is_chat: bool = False  # its checkpoints are at the ends of messages
    is_one_off: bool = False  # unlikely to have a next turn
    is_batched: bool = False  # nobody waits for its next token, and only its prefix is reused
    is_scored: bool = False  # the output gets the logits that predict each of its tokens
    # Admission leaves room for an answer of this length. Agents ask for 32,000 and use far less.
    expected_tokens: int = 1024
    progress: Callable[[int, int], None] | None = None  # gets prompt tokens done, and in all


class Output(Protocol):
    """Where a sequence's tokens go. It acts within a step, as drafts are accepted one by one."""

    @property
    def grammar_bytes(self) -> int:
        """The memory that guided decoding takes between `start` and `stop`, or 0 without it."""

    def held_bytes(self, ahead: int) -> int:
        """The memory of the answer that is kept for the caller, after `ahead` more tokens."""

    def start(self) -> None:
        """Start guided decoding, when the sequence is admitted and again after a preemption."""

    def stop(self) -> None: ...

    def needs_logits(self) -> bool:
        """Whether `mask` would read or change those of the next token."""

    def mask(self, logits: Floats) -> None:
        """Set the logits of the tokens that may not come next to -inf."""

    def score(self, logits: Floats, token: int) -> None:
        """Take the logits that predict the next token of a scored prompt, from its second on."""

    def accept(self, sequence: "Sequence") -> bool:
        """Take the sequence's newest token, and say whether the answer is finished."""

    def end_empty(self, sequence: "Sequence") -> None:
        """End the answer of a sequence that may have no token, now that its prefill is done."""

    def fail(self, error: Exception) -> None: ...


@dataclass
class Cost:
    """The time and the work of the steps that a sequence took part in, whoever shared them."""

    seconds: float = 0
    work: Counters = field(default_factory=Counters)


class Sequence:
    def __init__(
        self, prompt: TokenPrompt, max_tokens: int | None, sampler: Sampler, output: Output
    ) -> None:
        self.prompt = prompt
        self.sampler = sampler
        self.output = output
        self.tokens = list(prompt.tokens)
        self.prompt_length = len(self.tokens)
        # The last token is drawn but never run, so even a prompt that fills the context gets one.
        room = max(1, prompt.context - self.prompt_length)
        self.longest = self.prompt_length + (room if max_tokens is None else min(room, max_tokens))
        self.cached_tokens: int | None = None  # known once it has been admitted
        self.parting: tuple[int, int] | None = None  # likewise: see `PrefixCache.parting`
        self._unscored = self.prompt_length - 1 if prompt.is_scored else 0  # rows of the prompt
        self.done_tokens = 0  # processed or drawn, up to a moment ago
        self.drafted_tokens = self.accepted_tokens = 0
        self.prefill_cost, self.decode_cost = Cost(), Cost()
        self.is_running = False  # it has a KV cache
        self.is_paused = False  # its reader has fallen behind. Any thread may set this
        self.is_over = False  # finished, failed or aborted

    @property
    def is_decoding(self) -> bool:
        return len(self.tokens) > self.prompt_length

    @property
    def first_output(self) -> int:
        """The position of the first row whose logits it needs. No cache has those."""
        return len(self.tokens) - 1 - self._unscored

    def score(self, span: Span, logits: StepLogits) -> tuple[Span, StepLogits]:
        """Give the output the logits that predict the prompt, and return the span without them."""
        count = min(span.outputs, self._unscored)
        for row in logits[:count]:
            assert isinstance(row, np.ndarray)  # only decoding leaves them on a GPU
            self._unscored -= 1
            try:
                if not self.is_over:
                    self.output.score(row, self.tokens[self.first_output])
            except OuzelError as error:
                self.fail(error)
        return span._replace(outputs=span.outputs - count), logits[count:]

    @property
    def most_positions(self) -> int:
        """How long its KV cache can grow."""
        return max(self.prompt_length, self.longest - 1)

    def report_progress(self, done_tokens: int) -> None:
        self.done_tokens = done_tokens
        if self.prompt.progress and not self.is_decoding and not self.is_over:
            try:
                self.prompt.progress(done_tokens, self.prompt_length)
            except Exception as error:  # it belongs to this request, whichever thread runs the step
                self.fail(error)

    def sample(
        self, span: Span, logits: StepLogits, clock: Callable[[], float], work: Counters
    ) -> int:
        """Draw from a step's logits for as long as the draft is right. Returns the rows to keep.

        `clock` is the time since the step began. A span short of its prompt's end has no logits.
        """
        kept, counted_seconds = len(span.tokens) - span.outputs, 0.0
        self.drafted_tokens += max(0, span.outputs - 1)
        if not span.outputs:
            self._count(clock(), work)
        for row in logits:
            kept += 1
            if self.is_over:
                break
            if self.longest == self.prompt_length:  # it only fills the prefix cache
                self._count(clock(), work)
                self.output.end_empty(self)
                self.is_over = True
                break
            try:
                token, seconds = self._draw(row), clock()
                self._count(seconds - counted_seconds, work)
                counted_seconds, work = seconds, Counters()
                self.tokens.append(token)
                if self.output.accept(self):
                    self.is_over = True
            except OuzelError as error:
                self.fail(error)
            if self.is_over or self.tokens[-1:] != list(span.tokens[kept : kept + 1]):
                break
            self.accepted_tokens += 1
        return kept

    def fail(self, error: Exception) -> None:
        if not self.is_over:
            self.output.fail(error)
            self.is_over = True

    def _draw(self, logits: Floats | HeldLogits) -> int:
        if not isinstance(logits, np.ndarray):
            if self.sampler.is_plain and not self.output.needs_logits():
                return self.sampler.draw_held(logits, len(self.tokens))
            logits = logits.fetch()
        self.output.mask(logits)
        return self.sampler.draw(logits, len(self.tokens))

    def _count(self, seconds: float, work: Counters) -> None:
        cost = self.decode_cost if self.is_decoding else self.prefill_cost
        cost.seconds += seconds
        cost.work = cost.work.plus(work)
