"""The ops of a program, as `inputs -> outputs`. `backends.reference` defines each in NumPy."""

from ouzel.formats import Floats, StoredTensor
from ouzel.graph.attributes import Gating, NgramHash, Routing
from ouzel.graph.program import Add, Op, Scale
from ouzel.graph.weights import Stack

# The ops of a model's own pass. A draft's may also have `AttendShared`.
__all__ = [
    "Add", "AddToStreams", "Attend", "AttendBlocks", "AttendLatent", "AttendRelative",
    "AttendResiduals", "CacheLatent", "CausalConv1d", "ClipNorm", "CompressKv", "DynamicConv1d",
    "Embed", "EmbedNgrams", "Experts", "Gate", "GatedDeltaRule", "HashNgrams", "HeadMatmul",
    "HyperConnection", "IndexerTopK", "Join", "KimiDeltaAttention", "LinearConv1d", "MatchStreams",
    "Matmul", "MixStreams", "MultiplyAdd", "NormStreams", "OutputRows", "Prefetch", "RmsNorm",
    "Rope", "Rotation", "Route", "Scale", "SelectiveScan", "Sinkhorn", "SoftCap", "Split",
    "TokenShift",
]  # fmt: skip

MAX_HEAD_SIZE = 1024
MAX_CHANNELS = 256  # of a key in Kimi Delta Attention
MAX_TAPS = 16
MAX_NGRAM = 8
MAX_STREAMS = 8
MAX_RESIDUAL_BLOCKS = 64
MAX_EXPERTS = 4096
MAX_SELECTED = 1 << 16


class Embed(Op):
    """the step's tokens -> their rows of the embedding table, or within an image its values"""

    table: StoredTensor


class HashNgrams(Op):
    """the step's tokens -> each head's row in the table. The last tokens are recurrent state.

    The table is never resident. A back end starts to read the rows here, into the result.
    """

    table: tuple[StoredTensor, ...]  # in shards, whose rows follow each other
    by: NgramHash


class EmbedNgrams(Op):
    """rows of a table -> their values, side by side"""

    hashed: HashNgrams


class OutputRows(Op):
    """x -> those of its rows that need logits"""


class MultiplyAdd(Op):
    """x -> each column times its factor, plus its offset"""

    factors: Floats | None
    offsets: Floats | None


class Gate(Op):
    """x, gate -> x * activation(gate). The gate is as wide as x, or has one column per head."""

    gating: Gating


class SoftCap(Op):
    """x -> cap * tanh(x / cap)"""

    cap: float


class Split(Op):
    """x -> parts. Every head is cut at the same places, and part i has the ith piece of each."""

    heads: int


class Join(Op):
    """parts -> their concatenation, head by head: the inverse of `Split`"""

    heads: int


class HyperConnection(Op):
    """residual streams, weights [streams in, streams out] -> weighted sums of the streams"""

    stream_width: int


class MixStreams(Op):
    """residual streams, gates as wide -> the mean over the streams of x * sigmoid(gate)"""


class AddToStreams(Op):
    """residual streams, y, a weight for each stream -> each stream plus its weight times y"""


class MatchStreams(Op):
    """residual streams, a key for each -> the signed root of each s = stream . key / sqrt(width)"""

    least: float  # of |s|, under the root


class Sinkhorn(Op):
    """a square of scores -> their softmax, with columns and rows scaled in turn to sum to 1"""

    iterations: int
    epsilon: float


class RmsNorm(Op):
    """x -> each head of x over its root mean square, times the weight"""

    weight: Floats  # as long as a head, which may be the whole row
    epsilon: float
    is_centred: bool  # the mean is subtracted first, as in LayerNorm


class NormStreams(RmsNorm):
    """The same for residual streams, each of which has its own row of the weight."""


class ClipNorm(Op):
    """x -> each head of x times its factors, shrunk to a Euclidean norm of at most `limit`

    The result grows with the context, by 1 + growth * log(max(1, (position + 1) / grows_after)).
    """

    head_size: int
    factors: Floats | None  # as long as a row
    limit: float
    growth: float
    grows_after: int


class AttendResiduals(Op):
    """blocks of the residual stream -> their sum, weighted by softmax(query . RMS-normed block)"""

    query: Floats
    epsilon: float
    norms_values: bool  # the normed blocks are summed, and not the blocks as they are


class Matmul(Op):
    """x -> x times the transpose of each matrix"""

    matrices: tuple[StoredTensor, ...]


class HeadMatmul(Matmul):
    """x -> each head of x times the transpose of its own matrix, side by side"""

    is_transposed: bool  # each matrix is stored as [inputs, outputs]


class Rotation(Op):
    """positions -> RoPE's [cosines | sines] of position * frequencies, times the amplitude"""

    frequencies: Floats
    amplitude: float = 1
    stride: int = 1  # positions are rounded down to a multiple of it
    # Multimodal RoPE: whether each frequency takes a position's time (0), row (1) or column (2).
    # They differ only inside an image. Text goes on from the largest of them, plus one.
    axes: tuple[int, ...] = ()


class Rope(Op):
    """x, rotation -> x with a pair of values in each head rotated by each angle"""

    head_size: int
    pairs_neighbours: bool  # 2i with 2i + 1, or else i with i + the number of angles
    start: int  # the first value of a head that is rotated


class Paged(Op):
    """An op that keeps an entry for each position in the paged KV cache."""

    window: int | None  # sliding: how many positions a row sees, its own included


class Attend(Paged):
    """queries, keys, values -> causal attention. The keys and values go into the KV cache."""

    head_size: int
    scale: float
    sinks: Floats | None  # attention sinks: for each head one more score, which has no value


class AttendBlocks(Attend):
    """queries, keys, values, ids of blocks -> attention over those and the row's unfinished one"""

    block_size: int  # in positions


class AttendRelative(Attend):
    """queries, keys, values, profile weights, sinks -> attention with a bias by distance

    Each row gives each head a sink, and the weights with which it mixes the profiles into a bias.
    """

    profiles: Floats  # [profiles, distances from 0]; a farther position has no bias


class AttendShared(Attend):
    """queries -> attention over the KV cache that the model's own pass has filled, in a draft"""

    key_width: int


class CacheLatent(Paged):
    """x -> x in the KV cache's precision. The last of each `stride` rows goes into that cache."""

    stride: int


class IndexerTopK(Op):
    """queries[, head weights], keys -> the ids of the best keys that a row sees, in ascending order

    DeepSeek's lightning indexer: a key scores the sum over heads of weight * max(0, query . key).
    """

    keys: CacheLatent
    # Over 1, it ranks blocks of keys by their best one, and leaves the newest block out.
    block_size: int = 1
    # One that ranks blocks. Its result precedes the keys, and only those and the newest are seen.
    candidates: "IndexerTopK | None" = None


class AttendLatent(Op):
    """queries, each source's rows[, selected ids in the last source] -> attention over the sources

    Multi-head latent attention: a cached entry is every head's key, and its start is their value.
    """

    sources: tuple[CacheLatent, ...]
    scale: float
    sinks: Floats | None
    block_size: int = 1  # the entries that an id selects. A row also sees its unfinished block


class CompressKv(Op):
    """values, scores -> each column's mean over its group so far, weighted by softmax(scores)

    DeepSeek V4's compressor. Where the inputs are twice as wide as the result, groups overlap: one
    takes the second halves of its own rows and the first halves of the previous group's.
    """

    biases: Floats  # of the scores, for each row of a group


class CausalConv1d(Op):
    """x -> the SiLU of a depthwise convolution over the last rows, which are recurrent state"""

    taps: Floats  # [taps, width], the last for the row itself
    biases: Floats | None


class LinearConv1d(CausalConv1d):
    """The same without SiLU."""


class DynamicConv1d(LinearConv1d):
    """x, offsets [head, age from 0] -> the same, with each offset added to its head's taps"""


class TokenShift(Op):
    """x -> each row's predecessor, or zeros at position 0. The last row is recurrent state."""


class LinearAttention(Op):
    """queries, keys, values, ... -> each head's query times its recurrent state

    That state is a matrix [key, value]. Each row decays it, and then updates it as a subclass says.
    """

    key_size: int
    key_heads: tuple[int, ...]  # the key head that each value head uses
    # Unless the decays are an input, a head decays by exp(log_decay * softplus(dt + dt_bias)).
    log_decays: Floats | None = None
    dt_biases: Floats | None = None


class SelectiveScan(LinearAttention):
    """Mamba-2, with C, B and x as queries, keys and values, then dt: state += dt * key * value"""


class GatedDeltaRule(LinearAttention):
    """Gated DeltaNet, with inputs dt and beta: state += beta * key * (value - key . state)"""


class KimiDeltaAttention(LinearAttention):
    """The gated delta rule with a log decay for each key channel as an input, in place of dt."""


class Route(Op):
    """scores -> the ids of the chosen experts, their weights times their scales"""

    routing: Routing
    expert_scales: Floats


class Prefetch(Op):
    """x -> x normed, each result of the mixing, and the next router's scores

    The scores predict the experts to read.
    """

    norm: RmsNorm
    router: StoredTensor
    route: Route
    mixing: tuple[Op, ...] = ()  # from normed residual streams to the router's input


class Experts(Op):
    """x, ids, weights -> the weighted sum of down(activation(gate(x)) * up(x)), in ascending id"""

    gate: Stack | None  # if None, `up` gates itself, or interleaves gate and up rows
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
        """Every tensor that is read for one expert."""
        return [tensor for stack in self.stacks for tensor in stack.with_biases(expert)]


# These may overwrite their first input.
InPlace = Add | AddToStreams | Scale | MultiplyAdd | Gate | SoftCap | RmsNorm | ClipNorm
Stateful = Paged | CompressKv | CausalConv1d | TokenShift | LinearAttention | HashNgrams
