"""Every op that a program can hold. `backends.reference` defines what each one computes."""

from dataclasses import dataclass

from ouzel.formats import Floats, StoredTensor
from ouzel.graph.tensor import Add, Op, Scale
from ouzel.graph.weights import Stack

__all__ = [
    "Add", "Attend", "Embed", "Experts", "Matmul", "OutputRows",
    "RmsNorm", "Rope", "Rotation", "Route", "Scale",
]  # fmt: skip

MAX_HEAD_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Embed(Op):
    """-> the table's row for each token"""

    table: StoredTensor


@dataclass(frozen=True, eq=False)
class OutputRows(Op):
    """x -> those of its rows that need logits"""


@dataclass(frozen=True, eq=False)
class RmsNorm(Op):
    """x -> x over its root mean square, times the weight"""

    weight: Floats
    epsilon: float


@dataclass(frozen=True, eq=False)
class Matmul(Op):
    """x -> x times the transpose of each matrix"""

    matrices: tuple[StoredTensor, ...]


@dataclass(frozen=True, eq=False)
class Rotation(Op):
    """-> [cosines | sines] of each row's position times the frequencies"""

    frequencies: Floats


@dataclass(frozen=True, eq=False)
class Rope(Op):
    """x, rotation -> x with each pair of values in each head turned"""

    head_size: int
    pairs_neighbours: bool  # 2i with 2i + 1, or else i with i + head_size / 2


@dataclass(frozen=True, eq=False)
class Attend(Op):
    """queries, keys, values -> causal attention. The keys and values become paged state."""

    head_size: int
    scale: float


@dataclass(frozen=True, eq=False)
class Route(Op):
    """scores -> the ids of the best experts, the softmax of their scores"""


@dataclass(frozen=True, eq=False)
class Experts(Op):
    """x, ids, weights -> the weighted sum of down(silu(gate(x)) * up(x)), in ascending id"""

    gate: Stack
    up: Stack
    down: Stack
