"""Drafts from a model's multi-token head, which runs once for each token of them."""

from collections.abc import Mapping

import numpy as np

from ouzel.backends import Backend, Progress, Span
from ouzel.engine.sequence import Sequence
from ouzel.memory.arrays import step_array


def write_drafts(
    backend: Backend, spans: Mapping[Sequence, Span], vocabulary: int, progress: Progress
) -> dict[Sequence, Span]:
    """Each span is a token, and then places for its draft. The head borrows their pages."""
    tokens = {sequence: [span.tokens[0]] for sequence, span in spans.items()}
    while unfinished := [s for s in spans if len(tokens[s]) < len(spans[s].tokens)]:
        rows = [last_row(spans[sequence], tokens[sequence]) for sequence in unfinished]
        logits = step_array((len(rows), vocabulary), np.float32)
        backend.draft(rows, logits, progress)
        for sequence, row, own in zip(unfinished, rows, logits, strict=True):
            tokens[sequence].append(sequence.sampler.guess(own, row.position + 1))
    return {sequence: span._replace(tokens=tokens[sequence]) for sequence, span in spans.items()}


def last_row(span: Span, tokens: list[int]) -> Span:
    """Of those that are known so far."""
    at = len(tokens) - 1
    pages = span.recurrent_pages[at : at + 2]
    return span._replace(
        tokens=tokens[-1:], position=span.position + at, outputs=1, recurrent_pages=pages
    )
