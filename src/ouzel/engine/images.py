"""The images of prompts: how the prefix cache tells them apart, and when they are encoded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from ouzel.backends.base import Progress, Span, SpanImage
from ouzel.engine.kv_cache import KvCache
from ouzel.errors import AbortedError, OuzelError
from ouzel.graph import Floats
from ouzel.memory import Ledger

if TYPE_CHECKING:
    from ouzel.engine.sequence import Sequence

Rows = Mapping["Sequence", range]  # the positions that each has in a step


class ImageToken(int):
    """A placeholder's id, which equals only the placeholders of an image with the same digest."""

    digest: bytes
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ImageToken) and other.digest == self.digest

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True, eq=False)
class PromptImage:
    views: tuple[SpanImage, ...]  # without their values
    encode: Callable[[Progress], list[Floats]]  # gives those
    values_bytes: int
    encoding_bytes: int  # that `encode` takes besides
    gpu_bytes: int  # that it takes on the GPU

    def is_in(self, rows: range) -> bool:
        return self.views[0].position < rows.stop and rows.start < self.views[-1].end


class ImageMemory:
    """Encodes an image just before its first row runs, and keeps the values until its last has."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._values: dict[tuple[Sequence, PromptImage], list[Floats]] = {}

    def missing_bytes(self, step: Rows, rows: int, outputs: int) -> tuple[int, int]:
        """What `encode` adds to a step in RAM, where it precedes the activations, and on a GPU."""
        images = [image for _, image in self._missing(step)]
        peak_bytes = max((image.encoding_bytes for image in images), default=0)
        peak_bytes -= self._ledger.plan.needs.activation_bytes(rows, outputs)
        gpu_bytes = max((image.gpu_bytes for image in images), default=0)
        return sum(image.values_bytes for image in images) + max(0, peak_bytes), gpu_bytes

    def encode(self, step: Rows) -> None:
        """A sequence whose image cannot be encoded fails."""
        for sequence, image in self._missing(step):
            try:
                _watch(sequence, step[sequence].start, 0)
                with self._ledger.lend(image.values_bytes + image.encoding_bytes, image.gpu_bytes):
                    values = image.encode(partial(_watch, sequence, step[sequence].start))
                self._values[sequence, image] = values
                self._ledger.heap_bytes += image.values_bytes
            except OuzelError as error:
                sequence.fail(error)

    def attach(self, sequence: "Sequence", span: Span) -> Span:
        """Earlier images come too, without values, since later positions may depend on them."""
        views: list[SpanImage] = []
        for image in sequence.prompt.images:
            pairs = zip_longest(image.views, self._values.get((sequence, image), []))
            views += [view._replace(values=values) for view, values in pairs]
        return span._replace(images=views) if views else span

    def release(self, sequence: "Sequence", position: float) -> None:
        """Free the values of the images that end by this position."""
        for image in sequence.prompt.images:
            if image.views[-1].end <= position and self._values.pop((sequence, image), []):
                self._ledger.heap_bytes -= image.values_bytes

    def _missing(self, step: Rows) -> list[tuple["Sequence", PromptImage]]:
        wanted = ((s, image) for s in step for image in s.prompt.images if image.is_in(step[s]))
        return [key for key in wanted if key not in self._values]


def has_images_ahead(sequence: "Sequence", kv: KvCache | None) -> bool:
    """Whether admission must leave memory free for them, as its KV cache has not passed them."""
    images = sequence.prompt.images
    return bool(images) and not (kv and len(kv.tokens) >= images[-1].views[-1].end)


def whole_rows(sequence: "Sequence", rows: range) -> int:
    """Their number, cut before a bidirectional image, or if it comes first, taken to its end."""
    for view in (view for image in sequence.prompt.images for view in image.views):
        if view.is_bidirectional and view.position < rows.stop < view.end:
            return (view.position if view.position > rows.start else view.end) - rows.start
    return len(rows)


def _watch(sequence: "Sequence", position: int, share: float) -> None:
    sequence.report_progress(position)
    if sequence.is_over:
        raise AbortedError
