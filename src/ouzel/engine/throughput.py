"""Running totals from which the speeds of prefill and of decoding follow."""

from collections.abc import Mapping
from typing import NamedTuple

from ouzel.backends import Span
from ouzel.engine.sequence import Sequence


class Throughput(NamedTuple):
    """Tokens, and the time of the steps that ran them. A step with both kinds counts for both."""

    prefill_tokens: int = 0  # without those that were cached
    prefill_seconds: float = 0
    decode_tokens: int = 0
    decode_seconds: float = 0

    def plus(self, spans: Mapping[Sequence, Span], seconds: float) -> "Throughput":
        """The totals after a step that has been sampled."""
        prefilled = decoded = 0
        for sequence, span in spans.items():
            if span.position < sequence.prompt_length or len(span.tokens) > span.outputs:
                prefilled += len(span.tokens)
            else:
                decoded += len(sequence.tokens) - (span.position + 1)
        return Throughput(
            self.prefill_tokens + prefilled,
            self.prefill_seconds + (seconds if prefilled else 0),
            self.decode_tokens + decoded,
            self.decode_seconds + (seconds if decoded else 0),
        )
