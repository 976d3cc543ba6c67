"""What every format is read into: metadata, and each tensor's type, shape and place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ouzel.formats.source import Source

Format = Literal["gguf", "safetensors"]


@dataclass(frozen=True, slots=True)
class WeightType:
    """How values are stored: in blocks of `block_values`, each taking `block_bytes`."""

    name: str  # as GGUF spells it: "BF16", "Q4_K"
    block_values: int
    block_bytes: int


@dataclass(frozen=True, slots=True)
class StoredTensor:
    """A tensor where it lies. Shapes are in NumPy's order, so a matrix is [rows, columns]."""

    name: str
    type: WeightType
    shape: tuple[int, ...]
    source: Source
    offset: int  # from the start of the source
    planes: tuple["StoredTensor", ...] = ()  # the scales and the offsets, where they lie apart

    @property
    def nbytes(self) -> int:
        """Without the planes."""
        return math.prod(self.shape) // self.type.block_values * self.type.block_bytes

    @property
    def stride_bytes(self) -> int:
        """The size of one entry along the first axis: a row of a matrix, a matrix of a stack."""
        return self.nbytes // self.shape[0]

    def at(self, index: int) -> "StoredTensor":
        """One entry along the first axis."""
        offset = self.offset + index * self.stride_bytes
        planes = tuple(plane.at(index) for plane in self.planes)
        return StoredTensor(self.name, self.type, self.shape[1:], self.source, offset, planes)

    def between(self, start: int, stop: int) -> "StoredTensor":
        """A range along the first axis."""
        shape, offset = (stop - start, *self.shape[1:]), self.offset + start * self.stride_bytes
        planes = tuple(plane.between(start, stop) for plane in self.planes)
        return StoredTensor(self.name, self.type, shape, self.source, offset, planes)

    def as_matrix(self) -> "StoredTensor":
        """A vector becomes one row."""
        return replace(self, shape=(1, *self.shape)) if len(self.shape) == 1 else self


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, with their headers checked. No weight has been read."""

    name: str  # the path that was opened, for messages
    format: Format
    metadata: Mapping[str, Any]  # GGUF's keys and values, or the contents of config.json
    tensors: Mapping[str, StoredTensor]
    # What lies beside safetensors, by file name: tokenizer.json, chat_template.jinja and so on.
    companions: Mapping[str, Source] = field(default_factory=dict)
