"""The loop of continuous batching. One thread at a time may use it, but any may submit or abort."""

import logging
from functools import partial

import numpy as np

from ouzel.backends import Span
from ouzel.backends.held import StepLogits
from ouzel.engine.chunked_prefill import StepClock
from ouzel.engine.kv_cache import KvCache
from ouzel.engine.runner import Runner
from ouzel.engine.scheduler import Scheduler
from ouzel.engine.sequence import Sequence
from ouzel.engine.throughput import Throughput
from ouzel.errors import OuzelError
from ouzel.graph import Floats
from ouzel.memory import StepSize
from ouzel.sizes import format_size


class _GivenUpError(Exception):
    """Stops a step, which the scheduler then plans again."""


class Engine:
    def __init__(self, runner: Runner, scheduler: Scheduler) -> None:
        self.runner = runner
        self.scheduler = scheduler
        self.ledger = scheduler.ledger
        self.plan = scheduler.ledger.plan
        self.generated_tokens = 0
        self.throughput = Throughput()

    def preload(self, *, waits: bool = False) -> None:
        """Read the trunk now, and the experts too if all of them fit.

        Unless it `waits`, a large model's experts load in the background, while steps run.
        """
        fits = self.plan.holds_everything(self.ledger.arrange(StepSize(1, 1, 1)))
        is_deferred = fits and self.plan.loads_in_background and not waits
        self.runner.preload(experts=fits and not is_deferred)
        if is_deferred:
            size = format_size(self.plan.needs.inventory.weight_bytes)
            logging.getLogger("ouzel").info("loading %s of weights in the background", size)
            self.runner.preload_in_background()

    def submit(self, sequence: Sequence) -> None:
        self.scheduler.admission.submit(sequence)

    def abort(self, sequence: Sequence, error: Exception) -> None:
        """It takes no lock, since the garbage collector may be the caller."""
        sequence.fail(error)
        self.scheduler.admission.withdraw(sequence)

    def step(self) -> None:
        """Advance each scheduled sequence by a chunk of its prompt, or by a token and its draft."""
        clock = StepClock(self.runner.backend)
        spans = self.scheduler.schedule()
        if spans and (logits := self._forward(spans, clock)) is not None:
            self._sample(spans, logits, clock)
            self.throughput = self.throughput.plus(spans, clock.seconds())
            self.scheduler.finish_step(spans, clock)

    def logits(self, tokens: list[int]) -> Floats:
        """The logits after each token. They get steps of their own, which write into the result."""
        result = np.empty((len(tokens), self.plan.needs.vocabulary), np.float32)
        kv = KvCache(self.ledger)

        def demand(rows: int) -> tuple[StepSize, int]:
            return StepSize(rows, rows, 0), kv.missing_bytes(rows)

        while not self.scheduler.admission.has_room(len(tokens)):
            self.step()
        try:
            while (done := len(kv.tokens)) < len(tokens):
                rows = self.scheduler.fit(len(tokens) - done, demand)
                span = kv.span(tokens[done : done + rows], outputs=rows)
                self.ledger.arrange(demand(rows)[0])
                own = result[done : done + rows]
                self.runner.forward({kv: (span, len(tokens))}, own, self.runner.require_open)
                kv.commit(span)
        finally:
            kv.free()
        return result

    def _forward(self, spans: dict[Sequence, Span], clock: StepClock) -> StepLogits | None:
        """The step's logits, or None if it was given up or has failed."""
        clock.start(rows=sum(len(span.tokens) for span in spans.values()))
        try:
            spans |= self.runner.draft(self.scheduler.speculator.unwritten(spans))
            clock.count_drafting()
            return self.runner.run(spans, partial(self._watch, spans, clock))
        except _GivenUpError:
            pass
        except OuzelError as error:
            for sequence in spans:
                sequence.fail(error)
        return None

    def _watch(self, spans: dict[Sequence, Span], clock: StepClock, share: float) -> None:
        if self.scheduler.gives_up(spans, clock.timing(share)):
            raise _GivenUpError

    def _sample(self, spans: dict[Sequence, Span], logits: StepLogits, clock: StepClock) -> None:
        work = clock.work()
        for sequence, span in spans.items():
            own, logits = logits[: span.outputs], logits[span.outputs :]
            span, own = sequence.score(span, own)
            known_tokens = len(sequence.tokens)
            self.scheduler.commit(sequence, span, sequence.sample(span, own, clock.seconds, work))
            self.generated_tokens += len(sequence.tokens) - known_tokens
