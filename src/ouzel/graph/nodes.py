"""Every op that a program can hold. `backends.reference` defines what each one computes."""

from dataclasses import dataclass

from ouzel.formats import Floats, StoredTensor
from ouzel.graph.rules import Gating, Routing
from ouzel.graph.tensor import Add, Op, Scale
from ouzel.graph.weights import Stack

__all__ = [
    "Add", "Attend", "AttendLatent", "Balance", "Blend", "ChannelDeltaRule", "Convolve",
    "Delay", "DeltaRule", "Embed", "Experts", "Forecast", "Gate", "HeadMatmul", "Join", "Matmul",
    "MultiplyAdd", "OutputRows", "Pool", "Remember", "RmsNorm", "Rope", "Rotation", "Route",
    "Scale", "Scan", "Select", "SoftCap", "Split",
]  # fmt: skip

MAX_HEAD_SIZE = 1024
MAX_CHANNELS = 256  # of a key whose channels decay apart
MAX_TAPS = 16
MAX_STREAMS = 8
MAX_EXPERTS = 4096
MAX_SELECTED = 1 << 16


@dataclass(frozen=True, eq=False)
class Embed(Op):
    """-> the table's row for each token"""

    table: StoredTensor


@dataclass(frozen=True, eq=False)
class OutputRows(Op):
    """x -> those of its rows that need logits"""


@dataclass(frozen=True, eq=False)
class MultiplyAdd(Op):
    """x -> each column times its factor, plus its offset"""

    works_in_place = True

    factors: Floats | None
    offsets: Floats | None


@dataclass(frozen=True, eq=False)
class Gate(Op):
    """x, gate -> x times the activation of the gate, which has a column for each head of x"""

    works_in_place = True

    gating: Gating


@dataclass(frozen=True, eq=False)
class SoftCap(Op):
    """x -> cap * tanh(x / cap)"""

    works_in_place = True

    cap: float


@dataclass(frozen=True, eq=False)
class Split(Op):
    """x -> the first part of each head, the second part of each, and so on"""

    heads: int


@dataclass(frozen=True, eq=False)
class Join(Op):
    """parts -> the x that would be split into them"""

    heads: int


@dataclass(frozen=True, eq=False)
class Blend(Op):
    """streams, weights [streams in, streams out] -> weighted sums of the streams"""

    stream_width: int


@dataclass(frozen=True, eq=False)
class Balance(Op):
    """A square of scores -> their softmax, with columns and rows scaled in turn to sum to 1"""

    rounds: int
    epsilon: float


@dataclass(frozen=True, eq=False)
class RmsNorm(Op):
    """x -> each head of x over its root mean square, times the weight"""

    works_in_place = True

    weight: Floats  # as long as a head, which may be the whole row
    epsilon: float
    is_centred: bool  # the mean is taken off first


@dataclass(frozen=True, eq=False)
class Matmul(Op):
    """x -> x times the transpose of each matrix"""

    matrices: tuple[StoredTensor, ...]


@dataclass(frozen=True, eq=False)
class HeadMatmul(Matmul):
    """x -> each head of x times the transpose of its own matrix, side by side"""

    is_transposed: bool  # already


@dataclass(frozen=True, eq=False)
class Rotation(Op):
    """-> [cosines | sines] of each row's position times the frequencies, times the amplitude"""

    frequencies: Floats
    amplitude: float = 1
    stride: int = 1  # positions are rounded down to a multiple of it


@dataclass(frozen=True, eq=False)
class Rope(Op):
    """x, rotation -> x with some pairs of values in each head turned, one for each angle"""

    head_size: int
    pairs_neighbours: bool  # 2i with 2i + 1, or else i with i + the number of angles
    start: int  # the first value that turns


@dataclass(frozen=True, eq=False)
class Paged(Op):
    """An op that keeps state for each position."""

    window: int | None  # how many positions a row sees, its own included


@dataclass(frozen=True, eq=False)
class Attend(Paged):
    """queries, keys, values -> causal attention. The keys and values become paged state."""

    head_size: int
    scale: float
    sinks: Floats | None  # for each head, one more score, which has no value


@dataclass(frozen=True, eq=False)
class Remember(Paged):
    """x -> x, rounded as state is. The last row of each `stride` becomes a paged entry."""

    stride: int


@dataclass(frozen=True, eq=False)
class Select(Op):
    """queries, weights, keys -> the ids of the best entries that a row sees, in ascending order.

    An entry is worth the sum over the heads of weight * max(0, query . entry).
    """

    keys: Remember


@dataclass(frozen=True, eq=False)
class AttendLatent(Op):
    """queries, each source's rows[, ids in the last source] -> attention over their entries.

    An entry is every head's key, and its first columns are every head's value.
    """

    sources: tuple[Remember, ...]
    scale: float
    sinks: Floats | None


@dataclass(frozen=True, eq=False)
class Pool(Op):
    """values, scores -> each column's mean over the group so far, by the softmax of the scores.

    Where the inputs are twice as wide as the result, a group takes the second halves of its own
    rows and the first halves of the rows of the group before it.
    """

    biases: Floats  # of the scores, for each row of a group


@dataclass(frozen=True, eq=False)
class Convolve(Op):
    """x -> the SiLU of each column's weighted sum over the last rows, which are recurrent state"""

    taps: Floats  # [taps, width], the last for the row itself
    biases: Floats | None


@dataclass(frozen=True, eq=False)
class Delay(Op):
    """x -> the row before each, which is recurrent state. Before position 0 there are zeros."""


@dataclass(frozen=True, eq=False)
class Recall(Op):
    """queries, keys, values, ... -> what each head recalls for its query.

    A head's recurrent state is a matrix from keys to values. It decays, and then takes in the row.
    """

    key_size: int
    key_heads: tuple[int, ...]  # for each value head


@dataclass(frozen=True, eq=False)
class Timed(Recall):
    """..., time scores: a head decays for a time, which is the softplus of its score and bias."""

    log_decays: Floats  # in a unit of time
    time_biases: Floats


@dataclass(frozen=True, eq=False)
class Scan(Timed):
    """Mamba-2: the state gains the key times the value, times the time."""


@dataclass(frozen=True, eq=False)
class DeltaRule(Timed):
    """..., rate scores: the state moves toward giving the value for the key, at the row's rate."""


@dataclass(frozen=True, eq=False)
class ChannelDeltaRule(Recall):
    """..., log decays, rate scores: the delta rule, with a decay for each channel of the keys."""


@dataclass(frozen=True, eq=False)
class Route(Op):
    """scores -> the ids of the chosen experts, their weights times their scales"""

    routing: Routing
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

    gate: Stack | None  # or else `up` is its own gate, or is twice as tall: gate, up, gate, ...
    up: Stack
    down: Stack
    gating: Gating

    @property
    def count(self) -> int:
        return len(self.up)

    @property
    def stacks(self) -> list[Stack]:
        return [stack for stack in (self.gate, self.up, self.down) if stack is not None]

    def stored(self, expert: int) -> list[StoredTensor]:
        """All that is read for one."""
        return [tensor for stack in self.stacks for tensor in stack.with_biases(expert)]


Stateful = Paged | Pool | Convolve | Delay | Recall
