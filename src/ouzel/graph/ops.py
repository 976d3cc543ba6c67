"""What a forward pass calls. Each function checks its weights' shapes and records one op."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ouzel.errors import ModelError
from ouzel.formats import Floats, StoredTensor
from ouzel.graph import nodes
from ouzel.graph.attributes import Activation, Gating, NgramHash, Routing
from ouzel.graph.program import Tensor
from ouzel.graph.weights import Stack, require_shape

_NGRAM_SPARE_NUMBERS = 48  # beside a row's values: room for its scales, and a list of its reads


def embed(tokens: Tensor, table: StoredTensor) -> Tensor:
    require_shape(table, None, None)
    return tokens.emit(nodes.Embed((), (tokens.like(table.shape[1]),), table))


def hash_ngrams(tokens: Tensor, table: Sequence[StoredTensor], by: NgramHash) -> nodes.HashNgrams:
    """Call this early: the rows are read from the disk while the ops until `embed_ngrams` run."""
    assert 2 <= len(by.multipliers) <= nodes.MAX_NGRAM
    assert len(by.counts) % (len(by.multipliers) - 1) == 0
    assert table[0].shape[-1] <= nodes.MAX_HEAD_SIZE
    for shard in table:
        require_shape(shard, None, table[0].shape[-1])
    rows = sum(shard.shape[0] for shard in table)
    for start, count in zip(by.starts, by.counts, strict=True):
        if not 0 <= start < start + count <= rows:
            raise ModelError(
                f"the table {table[0].name} has {rows} rows, and a head takes {count} from row "
                f"{start} on; download the model again"
            )
    read = tokens.like(len(by.counts) * (table[0].shape[1] + _NGRAM_SPARE_NUMBERS))
    tokens.emit(hashed := nodes.HashNgrams((), (read,), tuple(table), by))
    return hashed


def embed_ngrams(hashed: nodes.HashNgrams) -> Tensor:
    (read,), width = hashed.outputs, len(hashed.by.counts) * hashed.table[0].shape[1]
    return read.emit(nodes.EmbedNgrams((read,), (read.like(width),), hashed))


def output_rows(x: Tensor) -> Tensor:
    return x.emit(nodes.OutputRows((x,), (Tensor(x.width, x.tape, is_output=True),)))


def multiply_add(x: Tensor, factors: Floats | None = None, offsets: Floats | None = None) -> Tensor:
    assert all(vector is None or len(vector) == x.width for vector in (factors, offsets))
    if factors is None and offsets is None:
        return x
    return x.emit(nodes.MultiplyAdd((x,), (x.like(),), factors, offsets))


def gate(x: Tensor, gate: Tensor, by: Activation | Gating) -> Tensor:
    assert x.width % gate.width == 0
    return x.emit(nodes.Gate((x, gate), (x.like(),), _gating(by)))


def sigmoid(x: Tensor) -> Tensor:
    return gate(x, x, Gating("sigmoid", limit=0, offset=1))  # so clamped, the gated x is 1


def soft_cap(x: Tensor, cap: float) -> Tensor:
    return x.emit(nodes.SoftCap((x,), (x.like(),), cap))


def split(x: Tensor, *sizes: int) -> tuple[Tensor, ...]:
    """Cut each head into parts of these sizes."""
    heads, rest = divmod(x.width, sum(sizes))
    assert not rest
    parts = tuple(x.like(heads * size) for size in sizes)
    x.emit(nodes.Split((x,), parts, heads))
    return parts


def join(*parts: Tensor, heads: int = 1) -> Tensor:
    assert all(part.width % heads == 0 for part in parts)
    whole = parts[0].like(sum(part.width for part in parts))
    return whole.emit(nodes.Join(parts, (whole,), heads))


def hyper_connection(x: Tensor, weights: Tensor, streams: int) -> Tensor:
    """Mix the `streams` residual streams of x into as many as `weights` has columns for."""
    width, results = x.width // streams, weights.width // streams
    assert max(streams, results) <= nodes.MAX_STREAMS
    return x.emit(nodes.HyperConnection((x, weights), (x.like(results * width),), width))


def norm_streams(x: Tensor, weights: Floats, epsilon: float) -> Tensor:
    """`weights` is [streams, the width of one]."""
    assert (weights.ndim, weights.size) == (2, x.width)
    return x.emit(nodes.NormStreams((x,), (x.like(),), weights, epsilon, False))


def mix_streams(x: Tensor, gates: Tensor, streams: int) -> Tensor:
    assert (gates.width, x.width % streams) == (x.width, 0)
    return x.emit(nodes.MixStreams((x, gates), (x.like(x.width // streams),)))


def add_to_streams(x: Tensor, added: Tensor, weights: Tensor) -> Tensor:
    assert x.width == added.width * weights.width
    return x.emit(nodes.AddToStreams((x, added, weights), (x.like(),)))


def match_streams(x: Tensor, keys: Tensor, streams: int, least: float) -> Tensor:
    assert (keys.width, x.width % streams) == (x.width, 0)
    return x.emit(nodes.MatchStreams((x, keys), (x.like(streams),), least))


def sinkhorn(scores: Tensor, iterations: int, epsilon: float) -> Tensor:
    return scores.emit(nodes.Sinkhorn((scores,), (scores.like(),), iterations, epsilon))


def rms_norm(
    x: Tensor, weight: Floats | int, epsilon: float, *, is_centred: bool = False
) -> Tensor:
    """`weight` is as long as a head. For a norm without a weight, pass the size of a head."""
    if isinstance(weight, int):
        weight = np.broadcast_to(np.float32(1), weight)
    assert x.width % len(weight) == 0
    return x.emit(nodes.RmsNorm((x,), (x.like(),), weight, epsilon, is_centred))


def clip_norm(
    x: Tensor,
    head_size: int,
    limit: float,
    factors: Floats | None = None,
    *,
    growth: float = 0,
    grows_after: int = 1,
) -> Tensor:
    assert x.width % head_size == 0
    assert factors is None or len(factors) == x.width
    assert not x.is_output
    op = nodes.ClipNorm((x,), (x.like(),), head_size, factors, limit, growth, grows_after)
    return x.emit(op)


def attend_residuals(
    blocks: Sequence[Tensor], query: Floats, epsilon: float, *, norms_values: bool
) -> Tensor:
    assert len(blocks) <= nodes.MAX_RESIDUAL_BLOCKS
    assert {block.width for block in blocks} == {len(query)}
    out = blocks[0].like()
    return out.emit(nodes.AttendResiduals(tuple(blocks), (out,), query, epsilon, norms_values))


def matmul(x: Tensor, matrix: StoredTensor, width: int | None = None) -> Tensor:
    """x times the matrix's transpose. Give `width` where the config fixes that of the result."""
    require_shape(matrix, width, x.width)
    return x.emit(nodes.Matmul((x,), (x.like(matrix.shape[0]),), (matrix,)))


def head_matmul(
    x: Tensor, matrices: Sequence[StoredTensor], *, is_transposed: bool = False
) -> Tensor:
    size = x.width // len(matrices)
    require_shape(matrices[0], *((size, None) if is_transposed else (None, size)))
    width = len(matrices) * matrices[0].shape[is_transposed]
    assert not is_transposed or matrices[0].shape[1] <= nodes.MAX_HEAD_SIZE
    if is_transposed:  # equal matrices share a tile, whose layout suits only one way round
        matrices = [replace(matrix, name=f"{matrix.name} (transposed)") for matrix in matrices]
    return x.emit(nodes.HeadMatmul((x,), (x.like(width),), tuple(matrices), is_transposed))


def rotation(
    tokens: Tensor,
    frequencies: Floats,
    amplitude: float = 1,
    stride: int = 1,
    axes: tuple[int, ...] = (),
) -> Tensor:
    assert len(axes) in (0, len(frequencies))
    angles = tokens.like(2 * len(frequencies))
    return tokens.emit(nodes.Rotation((), (angles,), frequencies, amplitude, stride, axes))


def rope(
    x: Tensor, rotation: Tensor, head_size: int, *, pairs_neighbours: bool = False, start: int = 0
) -> Tensor:
    assert x.width % head_size == 0
    assert start + rotation.width <= head_size
    return x.emit(nodes.Rope((x, rotation), (x.like(),), head_size, pairs_neighbours, start))


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    head_size: int,
    scale: float,
    window: int | None = None,
    sinks: Floats | None = None,
    blocks: nodes.IndexerTopK | None = None,
) -> Tensor:
    """Grouped-query attention: consecutive query heads share a key head.

    With `blocks`, a row sees only the positions that its best keys stand for, and the latest few.
    """
    assert keys.width == values.width
    assert queries.width % keys.width == keys.width % head_size == 0
    assert head_size <= nodes.MAX_HEAD_SIZE
    assert sinks is None or len(sinks) * head_size == queries.width
    inputs, rest = (queries, keys, values), ((queries.like(),), window, head_size, scale, sinks)
    if blocks is None:
        return queries.emit(nodes.Attend(inputs, *rest))
    assert not window
    return queries.emit(nodes.AttendBlocks(inputs + blocks.outputs, *rest, blocks.keys.stride))


def attend_shared(
    queries: Tensor, key_width: int, head_size: int, scale: float, window: int | None
) -> Tensor:
    """Like `attend`, over the keys and values of the model's last sliding layer, or full one."""
    assert queries.width % key_width == key_width % head_size == 0
    rest = (window, head_size, scale, None, key_width)
    return queries.emit(nodes.AttendShared((queries,), (queries.like(),), *rest))


def attend_relative(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    scale: float,
    window: int | None,
    *,
    profiles: Floats,
    profile_weights: Tensor,
    sinks: Tensor,
) -> Tensor:
    """Like `attend`. `sinks` is [rows, heads], and `profile_weights` [rows, heads * profiles]."""
    head_size = queries.width // sinks.width
    assert keys.width == values.width
    assert queries.width % keys.width == keys.width % head_size == 0
    assert head_size <= nodes.MAX_HEAD_SIZE
    assert profile_weights.width == sinks.width * len(profiles)
    inputs, outputs = (queries, keys, values, profile_weights, sinks), (queries.like(),)
    op = nodes.AttendRelative(inputs, outputs, window, head_size, scale, None, profiles)
    return queries.emit(op)


def cache_latent(x: Tensor, *, window: int | None = None, stride: int = 1) -> nodes.CacheLatent:
    assert x.width <= nodes.MAX_HEAD_SIZE
    assert not window or stride == 1
    x.emit(cache := nodes.CacheLatent((x,), (x.like(),), window, stride))
    return cache


def indexer_top_k(
    queries: Tensor,
    weights: Tensor,
    keys: nodes.CacheLatent,
    count: int,
    candidates: nodes.IndexerTopK | None = None,
) -> Tensor:
    assert queries.width == weights.width * keys.outputs[0].width
    assert not keys.window
    assert not candidates or count <= candidates.outputs[0].width * candidates.block_size
    inputs = (queries, weights, *(candidates.outputs if candidates else ()), *keys.outputs)
    return queries.emit(nodes.IndexerTopK(inputs, (queries.like(count),), keys, 1, candidates))


def select_candidates(
    queries: Tensor, weights: Tensor, keys: nodes.CacheLatent, count: int, block_size: int
) -> nodes.IndexerTopK:
    """The blocks of keys to which later indexers keep: the newest, and the best `count` others."""
    assert queries.width == weights.width * keys.outputs[0].width
    assert not keys.window
    assert block_size > 1
    inputs = (queries, weights, *keys.outputs)
    queries.emit(op := nodes.IndexerTopK(inputs, (queries.like(count),), keys, block_size))
    return op


def select_blocks(queries: Tensor, keys: nodes.CacheLatent, count: int) -> nodes.IndexerTopK:
    """An indexer whose heads weigh alike, and whose keys each stand for `stride` positions."""
    assert queries.width % keys.outputs[0].width == 0
    assert not keys.window
    queries.emit(op := nodes.IndexerTopK((queries, *keys.outputs), (queries.like(count),), keys))
    return op


def attend_latent(
    queries: Tensor,
    *sources: nodes.CacheLatent,
    value_size: int,
    scale: float,
    selection: Tensor | None = None,
    sinks: Floats | None = None,
    block_size: int = 1,
) -> Tensor:
    entries = [source.outputs[0] for source in sources]
    (size,) = {tensor.width for tensor in entries}
    heads, rest = divmod(queries.width, size)
    assert not rest
    assert value_size <= size
    assert sinks is None or len(sinks) == heads
    inputs = (queries, *entries, *filter(None, [selection]))
    outputs = (queries.like(heads * value_size),)
    return queries.emit(nodes.AttendLatent(inputs, outputs, sources, scale, sinks, block_size))


def compress_kv(values: Tensor, scores: Tensor, biases: Floats, width: int) -> Tensor:
    """`biases` is [the rows of a group, the scores' width]."""
    assert values.width == scores.width == biases.shape[1]
    assert values.width in (width, 2 * width)
    return values.emit(nodes.CompressKv((values, scores), (values.like(width),), biases))


def causal_conv1d(
    x: Tensor, taps: Floats, biases: Floats | None = None, *, dilation: int = 1
) -> Tensor:
    """`taps` is [x's width, kernel size], and they lie `dilation` rows apart."""
    assert len(taps) == x.width
    spread = np.zeros(((taps.shape[1] - 1) * dilation + 1, x.width), np.float32)
    spread[::dilation] = taps.T
    assert len(spread) <= nodes.MAX_TAPS
    return x.emit(nodes.CausalConv1d((x,), (x.like(),), spread, biases))


def linear_conv1d(x: Tensor, taps: Floats, offsets: Tensor | None = None) -> Tensor:
    """Like `causal_conv1d`, without SiLU. `offsets` has a column for each tap of each head."""
    assert len(taps) == x.width
    assert taps.shape[1] <= nodes.MAX_TAPS
    rest = ((x.like(),), np.ascontiguousarray(taps.T), None)
    if offsets is None:
        return x.emit(nodes.LinearConv1d((x,), *rest))
    assert taps.size % offsets.width == offsets.width % taps.shape[1] == 0
    return x.emit(nodes.DynamicConv1d((x, offsets), *rest))


def token_shift(x: Tensor) -> Tensor:
    return x.emit(nodes.TokenShift((x,), (x.like(),)))


def linear_attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    dt_scores: Tensor,
    beta_scores: Tensor | None = None,
    key_heads: Sequence[int],
    log_decays: Floats,
    dt_biases: Floats,
) -> Tensor:
    """The gated delta rule, or without `beta_scores` Mamba-2's selective scan."""
    heads, key_size = len(key_heads), keys.width // (max(key_heads) + 1)
    scores = (dt_scores, beta_scores) if beta_scores else (dt_scores,)
    assert {heads} == {len(log_decays), len(dt_biases), *(tensor.width for tensor in scores)}
    assert queries.width == keys.width
    assert values.width % heads == 0
    kind = nodes.GatedDeltaRule if beta_scores else nodes.SelectiveScan
    inputs, outputs = (queries, keys, values, *scores), (values.like(),)
    return values.emit(kind(inputs, outputs, key_size, tuple(key_heads), log_decays, dt_biases))


def kimi_delta_attention(
    queries: Tensor, keys: Tensor, values: Tensor, *, log_decays: Tensor, beta_scores: Tensor
) -> Tensor:
    heads = beta_scores.width
    assert queries.width == keys.width == log_decays.width <= heads * nodes.MAX_CHANNELS
    inputs, size = (queries, keys, values, log_decays, beta_scores), keys.width // heads
    op = nodes.KimiDeltaAttention(inputs, (values.like(),), size, tuple(range(heads)))
    return values.emit(op)


def route(scores: Tensor, by: Routing, expert_scales: Floats | float = 1) -> tuple[Tensor, Tensor]:
    if not by.top_k <= scores.width <= nodes.MAX_EXPERTS:
        raise ModelError(
            f"the config picks {by.top_k} experts of {scores.width}; restore the config"
        )
    assert by.scoring != "softmax" or (by.choice_biases is None and by.groups == 1)
    ids, weights = scores.like(by.top_k), scores.like(by.top_k)
    scales = np.full(scores.width, expert_scales, np.float32)
    scores.emit(nodes.Route((scores,), (ids, weights), by, scales))
    return ids, weights


def experts(
    x: Tensor,
    routes: tuple[Tensor, Tensor],
    gate: Stack | None,
    up: Stack,
    down: Stack,
    by: Activation | Gating,
) -> Tensor:
    hidden = down.inputs if gate is None else gate.outputs
    if gate is not None:
        gate.require_shape(hidden, x.width)
    is_double = gate is None and up.outputs == 2 * hidden
    up.require_shape(up.outputs if is_double else hidden, x.width)
    down.require_shape(x.width, hidden)
    return x.emit(nodes.Experts((x, *routes), (x.like(),), gate, up, down, _gating(by)))


def _gating(by: Activation | Gating) -> Gating:
    return by if isinstance(by, Gating) else Gating(by)
