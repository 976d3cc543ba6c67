"""What the engine asks of a back end."""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ouzel.graph import Floats
from ouzel.memory.ledger import Pools

# Gets the share of the work that is done, about ten times a second. It raises to stop the work.
Progress = Callable[[float], None]


NO_PAGE = -1
UNFUSED_CPU = "cpu-portable-unfused"  # the back end of a CPU without a fused multiply-add

# One expert that a router chose for a row. It is a hit if the step did not have to read it.
PICK = np.dtype([("expert", np.int32), ("weight", np.float32), ("is_hit", np.int32)])
Picks = NDArray[np.void]  # [rows, layers with experts, top]


class SpanImage(NamedTuple):
    """The positions of a sequence that an image takes, left to right and then downward."""

    position: int
    rows: int
    columns: int
    # In sliding windows its rows see each other both ways, so no span may end among them.
    is_bidirectional: bool
    values: Floats | None = None  # [rows * columns, width] for embeddings, if the span needs any

    @property
    def end(self) -> int:
        return self.position + self.rows * self.columns


class Span(NamedTuple):
    """Consecutive rows of one sequence, and its KV cache's pages, which have room for them."""

    tokens: Sequence[int]
    position: int  # of the first token
    outputs: int  # how many of the last rows need logits
    pages: Sequence[int]  # from position 0 on
    # The pages of sliding-window layers. One that the window leaves by the span's end is NO_PAGE.
    window_pages: Sequence[int] = ()
    # (position, page) in order, from the span's position to its end. The first is read, unless it
    # is for position 0. Each other gets the recurrent state from which its position goes on.
    recurrent_pages: Sequence[tuple[int, int]] = ()
    upcoming: Sequence[int] = ()  # the next span's likely tokens, for which a GPU may read ahead
    images: Sequence[SpanImage] = ()  # in order, from the sequence's first on


class Counters(NamedTuple):
    """Totals since the back end was opened."""

    disk_bytes: int = 0
    expert_lookups: int = 0
    expert_hits: int = 0
    unused_disk_bytes: int = 0  # read ahead for experts that were not picked
    weight_bytes: int = 0  # of weights that kernels have computed with
    trunk_seconds: float = 0
    expert_seconds: float = 0
    attention_seconds: float = 0  # recurrent layers too
    other_seconds: float = 0
    disk_seconds: float = 0  # spent waiting for reads, which the other times leave out
    gpu_seconds: float = 0  # in place of the four kinds of work, which a GPU does not tell apart
    to_gpu_bytes: int = 0  # over PCIe: weights, tokens and tables
    from_gpu_bytes: int = 0  # evicted experts, picks and logits
    gpu_hits: int = 0  # of the hits, those that were on the GPU

    def plus(self, more: "Counters") -> "Counters":
        return Counters._make(map(operator.add, self, more))

    def since(self, earlier: "Counters") -> "Counters":
        return Counters._make(map(operator.sub, self, earlier))


class ExpertMap(NamedTuple):
    """The expert cache at a moment. The arrays are [experts], numbered through all the layers."""

    counts: Sequence[int]  # of experts, in each layer that has them
    is_cached: NDArray[np.bool_]
    hits: NDArray[np.uint32]  # steps that found it in memory; it wraps around
    misses: NDArray[np.uint32]  # steps that had to read it


class Helper(NamedTuple):
    """A GPU that helps the CPU with large steps."""

    name: str
    is_left_out: bool = False  # it has failed, and the CPU has gone on alone


def arithmetic_of(backend: str) -> str:
    """Back ends give the same bits if this is the same for their names."""
    return "cpu" if backend.startswith("cpu-") and backend != UNFUSED_CPU else backend


class Backend(Pools, Protocol):
    @property
    def name(self) -> str: ...

    @property
    def helper(self) -> Helper | None: ...

    def activation_bytes(self, rows: int, output_rows: int) -> int: ...

    def open(self, limit_bytes: int) -> None:
        """Open the files and reserve addresses, for pools that will stay below this size."""

    def preload(self, *, experts: bool, progress: Progress) -> None:
        """Read the resident trunk ahead of the first step, and the experts too if asked."""

    def preload_in_background(self, progress: Progress) -> None:
        """Start to read all experts, which have room. A back end may also finish at once."""

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        """Fill `logits`, [output rows, vocabulary], and `picks` wherever a router sees a row.

        Nothing before a span's position is written, so a step that raises harms no sequence.
        """

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        """Like `run`, but run only the MTP head, on one row of each span."""

    def counters(self) -> Counters: ...

    def expert_map(self) -> ExpertMap:
        """A snapshot of the expert cache. Any thread may ask for it, even during a step."""

    def close(self) -> None: ...

    def disown(self) -> None:
        """Replaces `close` in a forked child, which has none of the threads or pools to free."""


class DeviceBackend(Backend, Protocol):
    """A back end that a `Device` makes, with what loading needs to know about it."""

    paths: Sequence[Path]  # of the files that it reads
    arithmetic: str  # part of the prompt cache's key: back ends that share it give the same bits
    ram_bytes: int  # of host memory that it needs outside its pools
    page_copy_bytes: int  # further host memory, once `page_memory` is used
