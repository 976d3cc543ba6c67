"""The model runner: forward passes on a back end, checked against its files, and traced."""

from collections.abc import Mapping

import numpy as np

from ouzel.backends import Backend, Counters, Progress, Span
from ouzel.backends.held import HoldsLogits, StepLogits
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.sequence import Sequence
from ouzel.errors import OuzelError
from ouzel.graph import Floats
from ouzel.memory import Plan
from ouzel.memory.arrays import step_array
from ouzel.tracing import Recorder


class Runner:
    def __init__(
        self, backend: Backend, files: ModelFiles, plan: Plan, recorder: Recorder | None
    ) -> None:
        self.backend = backend
        self.files = files
        self.recorder = recorder
        self.work = Counters()  # since loading, up to a moment ago. Any thread may read it
        self.refusal: str | None = None  # why no more may run. Setting it stops the pass under way
        self._vocabulary = plan.needs.vocabulary
        self._shares_kv = plan.needs.inventory.draft_shares_kv
        self._holder = backend if isinstance(backend, HoldsLogits) and not recorder else None

    def require_open(self, share: float = 0) -> None:
        if self.refusal:
            raise OuzelError(self.refusal)

    def preload(self, *, experts: bool) -> None:
        with self.files.explaining_failures():
            self.backend.preload(experts=experts, progress=self.require_open)
        self.files.check()
        self.work = self.backend.counters()

    def preload_in_background(self) -> None:
        with self.files.explaining_failures():
            self.backend.preload_in_background(self.require_open)
        self.files.check()

    def draft(self, spans: Mapping[Sequence, Span]) -> dict[Sequence, Span]:
        """Fill in drafts, with one pass of the MTP head for each token of them.

        Each span is a token, and then placeholders for its draft. The MTP head borrows their pages.
        """
        tokens = {sequence: [span.tokens[0]] for sequence, span in spans.items()}
        while unfinished := [s for s in spans if len(tokens[s]) < len(spans[s].tokens)]:
            rows = [last_row(spans[s], tokens[s], self._shares_kv) for s in unfinished]
            for sequence, own in zip(unfinished, self._draft_logits(rows), strict=True):
                position = spans[sequence].position + len(tokens[sequence])
                tokens[sequence].append(sequence.sampler.guess(own, position))
        return {s: span._replace(tokens=tokens[s]) for s, span in spans.items()}

    def _draft_logits(self, rows: list[Span]) -> StepLogits:
        with self.files.explaining_failures():
            if self._holder:
                return self._holder.run_holding(rows, self.require_open, is_draft=True)
            logits = step_array((len(rows), self._vocabulary), np.float32)
            self.backend.draft(rows, logits, self.require_open)
        return logits

    def run(self, spans: Mapping[Sequence, Span], progress: Progress) -> StepLogits:
        """One step. Gives the logits, which in decoding stay on any GPU."""

        def report(share: float) -> None:
            self.require_open()
            self.work = self.backend.counters()
            for sequence, span in spans.items():
                sequence.report_progress(span.position + int(share * len(span.tokens)))
            progress(share)

        logits: StepLogits
        if self._holder and all(span.position >= s.prompt_length for s, span in spans.items()):
            with self.files.explaining_failures():
                logits = self._holder.run_holding(list(spans.values()), report)
            self.work = self.backend.counters()
            self.files.check_decoding(self.work, sum(len(span.tokens) for span in spans.values()))
        else:
            outputs = sum(span.outputs for span in spans.values())
            logits = step_array((outputs, self._vocabulary), np.float32)
            self.forward(
                {s: (_with_upcoming(span, s), s.prompt_length) for s, span in spans.items()},
                logits,
                report,
            )
        for sequence, span in spans.items():
            sequence.report_progress(span.position + len(span.tokens))
        return logits

    def forward(
        self, spans: Mapping[object, tuple[Span, int]], logits: Floats, progress: Progress
    ) -> None:
        """Fill `logits`. For each sequence, `spans` has its span and the length of its prompt."""
        rows = sum(len(span.tokens) for span, _ in spans.values())
        picks = self.recorder.blank(rows) if self.recorder else None
        with self.files.explaining_failures():
            self.backend.run([span for span, _ in spans.values()], logits, progress, picks)
        self.work = self.backend.counters()
        if all(span.position >= prompt_length for span, prompt_length in spans.values()):
            self.files.check_decoding(self.work, rows)
        else:
            self.files.check()
        if self.recorder and picks is not None:
            self.recorder.add(spans, picks)


def _with_upcoming(span: Span, sequence: Sequence) -> Span:
    """A prompt's next chunk is likely to be as long as this one."""
    end = span.position + len(span.tokens)
    return span._replace(upcoming=sequence.tokens[end : end + len(span.tokens)])


def last_row(span: Span, tokens: list[int], shares_kv: bool = False) -> Span:
    """The one-row span of the last of `tokens`, which are the part of `span` known so far.

    A head that shares the model's KV cache stays at the last position that the cache has.
    """
    at = len(tokens) - 1
    position = span.position - 1 if shares_kv else span.position + at
    pages = list(enumerate((page for _, page in span.recurrent_pages[at : at + 2]), position))
    return span._replace(tokens=tokens[-1:], position=position, outputs=1, recurrent_pages=pages)
