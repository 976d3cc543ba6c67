"""What every format is read into: metadata, and each tensor's type, shape and place."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ouzel.formats.source import Source

Floats = NDArray[np.float32]
Format = Literal["gguf", "safetensors"]

# The parts of a published folder that are no part of its language model.
_SKIPPED = re.compile(
    r"(language_model\.)?(model\.)?(language_model\.)?"
    r"(vision_tower|embed_vision|audio_tower|embed_audio|visual|mm_projector|mtp"
    r"|vision_model|connector)\."
    r"|(vision|aligner)\.|image_(start|end|newline)"  # DeepSeek's
)


@dataclass(frozen=True, slots=True)
class WeightType:
    """How values are stored: in blocks of `block_values`, each taking `block_bytes`."""

    name: str  # as GGUF spells it: "BF16", "Q4_K"
    block_values: int
    block_bytes: int


@dataclass(frozen=True, slots=True)
class Group:
    """A rectangle of weights that share a scale and an offset. The last ones may be smaller.

    Where the offsets are integer zero points, the rows share only the word that packs them. A row
    of the first plane then holds the scales of each in turn.
    """

    rows: int = 1
    columns: int = 0
    skipped_rows: int = 0  # of the first group, where a matrix was cut inside it

    def plane_row(self, row: int) -> int:
        return (self.skipped_rows + row) // self.rows

    def starting_at(self, row: int) -> "Group":
        skipped = (self.skipped_rows + row) % self.rows
        return self if skipped == self.skipped_rows else replace(self, skipped_rows=skipped)


_UNSHARED = Group()
WHOLE = Group(1 << 30, 1 << 30)  # one scale for a matrix of any size


@dataclass(frozen=True, slots=True)
class Factor:
    """A number that multiplies a whole matrix, after its groups' scales. A stack has one each."""

    stored: "StoredTensor"  # [matrices]
    divides: bool = False
    denominator: "StoredTensor | None" = None  # one more number, which divides them all


@dataclass(frozen=True, slots=True)
class StoredTensor:
    """A tensor where it lies. Shapes are in NumPy's order, so a matrix is [rows, columns]."""

    name: str
    type: WeightType
    shape: tuple[int, ...]
    source: Source
    offset: int  # from the start of the source
    planes: tuple["StoredTensor", ...] = ()  # its scales and any offsets, if stored apart
    group: Group = _UNSHARED
    factor: Factor | None = None

    @property
    def nbytes(self) -> int:
        """The size of the tensor's own bytes, without its planes."""
        return math.prod(self.shape) // self.type.block_values * self.type.block_bytes

    @property
    def stride_bytes(self) -> int:
        """The size of one entry along the first axis: a row of a matrix, a matrix of a stack."""
        return self.nbytes // self.shape[0]

    def at(self, index: int) -> "StoredTensor":
        """One entry along the first axis."""
        offset, along = self.offset + index * self.stride_bytes, self._first_axis_group()
        planes = tuple(plane.at(along.plane_row(index)) for plane in self.planes)
        return self._part(self.shape[1:], offset, planes, index, index + 1)

    def between(self, start: int, stop: int) -> "StoredTensor":
        """A range along the first axis. Its planes keep every group that it touches."""
        shape, offset = (stop - start, *self.shape[1:]), self.offset + start * self.stride_bytes
        along = self._first_axis_group()
        first, last = along.plane_row(start), along.plane_row(stop - 1)
        planes = tuple(plane.between(first, last + 1) for plane in self.planes)
        return self._part(shape, offset, planes, start, stop)

    def as_matrix(self) -> "StoredTensor":
        """A vector becomes one row."""
        if len(self.shape) != 1:
            return self
        planes = tuple(plane.as_matrix() for plane in self.planes)
        return replace(self, shape=(1, *self.shape), planes=planes)

    def _part(
        self,
        shape: tuple[int, ...],
        offset: int,
        planes: tuple["StoredTensor", ...],
        start: int,
        stop: int,
    ) -> "StoredTensor":
        group, factor = self.group, self.factor
        if len(self.shape) == 2:
            group = group.starting_at(start)
        elif factor and len(self.shape) == 3:
            factor = Factor(factor.stored.between(start, stop), factor.divides, factor.denominator)
        return StoredTensor(self.name, self.type, shape, self.source, offset, planes, group, factor)

    def _first_axis_group(self) -> Group:
        """Rows may share a group, but the matrices of a stack never do."""
        return self.group if len(self.shape) == 2 else _UNSHARED


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, with their headers checked. No weight has been read."""

    name: str  # the path that was opened, for messages
    format: Format
    metadata: Mapping[str, Any]  # GGUF's keys and values, or the contents of config.json
    tensors: Mapping[str, StoredTensor]
    # What lies beside safetensors, by file name: tokenizer.json, chat_template.jinja and so on.
    companions: Mapping[str, Source] = field(default_factory=dict)


def is_skipped(name: str) -> bool:
    """Whether a tensor or a module belongs to a tower or to the multi-token head."""
    return _SKIPPED.match(name) is not None
