"""The model runner: forward passes on a back end, checked against its files, and traced."""

from collections.abc import Mapping

import numpy as np

from ouzel.backends import Backend, Counters, Progress, Span
from ouzel.engine.model_files import ModelFiles
from ouzel.engine.sequence import Sequence
from ouzel.engine.speculation import write_drafts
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

    def require_open(self, share: float = 0) -> None:
        if self.refusal:
            raise OuzelError(self.refusal)

    def preload(self, *, experts: bool) -> None:
        with self.files.explaining_failures():
            self.backend.preload(experts=experts, progress=self.require_open)
        self.files.check()
        self.work = self.backend.counters()

    def draft(self, spans: Mapping[Sequence, Span]) -> dict[Sequence, Span]:
        """The spans, with the drafts that the model's MTP head writes in their empty places."""
        with self.files.explaining_failures():
            return write_drafts(self.backend, spans, self._vocabulary, self.require_open)

    def run(self, spans: Mapping[Sequence, Span], progress: Progress) -> Floats:
        """One step. Gives the logits, [output rows, vocabulary]."""

        def report(share: float) -> None:
            self.require_open()
            self.work = self.backend.counters()
            for sequence, span in spans.items():
                sequence.report_progress(span.position + int(share * len(span.tokens)))
            progress(share)

        outputs = sum(span.outputs for span in spans.values())
        logits = step_array((outputs, self._vocabulary), np.float32)
        self.forward({s: (span, s.prompt_length) for s, span in spans.items()}, logits, report)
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
