"""Logits that stay on a GPU, where a token can be drawn without sending them over PCIe."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from ouzel import _native as native
from ouzel.backends.base import Progress, Span
from ouzel.graph import Floats


class HeldLogits(Protocol):
    """One row, until the next step is arranged. Only one of its methods may be called, once."""

    def fetch(self) -> Floats: ...

    def draw(
        self, kernels: native.Kernels, filters: native.Filters, seed: int, position: int
    ) -> int | None:
        """The token that `kernels.draw` would give."""


StepLogits = Floats | list[HeldLogits]  # [output rows, vocabulary]


@runtime_checkable
class HoldsLogits(Protocol):
    def run_holding(
        self, spans: Sequence[Span], progress: Progress, *, is_draft: bool = False
    ) -> list[HeldLogits]:
        """Like `Backend.run`, or `Backend.draft`. It returns the logits' rows."""
