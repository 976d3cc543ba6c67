"""Every op that a program can hold. `backends.reference` defines what each one computes."""

from dataclasses import dataclass
from typing import Literal

from ouzel.formats import Floats, StoredTensor
from ouzel.graph.tensor import Add, Op, Scale
from ouzel.graph.weights import Stack

__all__ = [
    "Add", "Attend", "Convolve", "Deal", "DeltaRule", "Embed", "Experts", "Forecast", "Gate",
    "Matmul", "OutputRows", "RmsNorm", "Rope", "Rotation", "Route", "Scale", "SoftCap",
]  # fmt: skip

MAX_HEAD_SIZE = 1024
MAX_TAPS = 16

Activation = Literal["silu", "gelu", "sigmoid"]  # GELU in its tanh form


@dataclass(frozen=True, eq=False)
class Embed(Op):
    """-> the table's row for each token"""

    table: StoredTensor


@dataclass(frozen=True, eq=False)
class OutputRows(Op):
    """x -> those of its rows that need logits"""


@dataclass(frozen=True, eq=False)
class Gate(Op):
    """x, gate -> x times the activation of the gate, which is as wide as x or has one column"""

    works_in_place = True

    activation: Activation


@dataclass(frozen=True, eq=False)
class SoftCap(Op):
    """x -> cap * tanh(x / cap)"""

    works_in_place = True

    cap: float


@dataclass(frozen=True, eq=False)
class Deal(Op):
    """x -> its even heads, its odd heads"""

    head_size: int


@dataclass(frozen=True, eq=False)
class RmsNorm(Op):
    """x -> each head of x over its root mean square, times the weight"""

    works_in_place = True

    weight: Floats  # as long as a head, which may be the whole row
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
    """x, rotation -> x with the first pairs of values in each head turned, one for each angle"""

    head_size: int
    pairs_neighbours: bool  # 2i with 2i + 1, or else i with i + the number of angles


@dataclass(frozen=True, eq=False)
class Attend(Op):
    """queries, keys, values -> causal attention. The keys and values become paged state."""

    head_size: int
    scale: float
    window: int | None  # how many positions a row sees, its own included


@dataclass(frozen=True, eq=False)
class Convolve(Op):
    """x -> the SiLU of each column's weighted sum over the last rows, which are recurrent state"""

    taps: Floats  # [taps, width], the last for the row itself


@dataclass(frozen=True, eq=False)
class DeltaRule(Op):
    """queries, keys, values, time scores, rate scores -> what each head recalls for its query.

    A head's recurrent state is a matrix from keys to values. It decays with each row's time, and
    then moves toward giving the row's value for its key, at the row's rate.
    """

    key_size: int
    key_heads: tuple[int, ...]  # this and the next two have an entry for each value head
    log_decays: Floats  # in a unit of time
    time_biases: Floats


@dataclass(frozen=True, eq=False)
class Route(Op):
    """scores -> the ids of the best experts, the softmax of their scores times their scales"""

    expert_scales: Floats


@dataclass(frozen=True, eq=False)
class Forecast(Op):
    """x -> x normed, and the scores that a later router gives it. A hint, which no op uses."""

    norm: RmsNorm
    router: StoredTensor
    route: Route


@dataclass(frozen=True, eq=False)
class Experts(Op):
    """x, ids, weights -> the weighted sum of down(activation(gate(x)) * up(x)), in ascending id"""

    gate: Stack
    up: Stack
    down: Stack
    activation: Activation
