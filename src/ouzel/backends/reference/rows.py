"""The stateless ops, which compute each row independently."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.formats import read_floats
from ouzel.graph import Gating, nodes

Array = NDArray[Any]


def by_heads(x: Array, heads: int) -> Array:
    """Reshape to [rows, heads, head size]."""
    return x.reshape(len(x), heads, x.shape[1] // heads)


def flat(x: Array) -> Array:
    return x.reshape(len(x), x.shape[1] * x.shape[2])


def softmax(x: Array, axis: int = -1) -> Array:
    odds: Array = np.exp(x - x.max(axis, keepdims=True))
    odds /= odds.sum(axis, keepdims=True)
    return odds


def sigmoid(x: Array) -> Array:
    result: Array = np.exp(-softplus(-x))
    return result


def softplus(x: Array) -> Array:
    result: Array = np.logaddexp(0, x)
    return result


def soft_cap(x: Array, cap: float) -> Array:
    return x if cap == np.inf else cap * np.tanh(x / cap)


def gate(x: Array, gates: Array, by: Gating) -> Array:
    g, limited = np.minimum(gates, by.gate_limit), x.clip(-by.limit, by.limit)
    match by.activation:
        case "silu":
            factors = g * sigmoid(by.sharpness * g)
        case "gelu":
            factors = g * (1 + np.tanh((2 / np.pi) ** 0.5 * (g + 0.044715 * g**3))) / 2
        case "sigmoid":
            factors = sigmoid(g)
        case "relu":
            factors = np.maximum(g, 0)
        case "tanh":
            factors = np.tanh(g)
        case "situ":
            factors = soft_cap(gates, by.gate_limit) * sigmoid(by.sharpness * gates)
            limited = soft_cap(x, by.limit)
    heads = by_heads(limited + by.offset, gates.shape[1])
    return flat(heads * factors[..., None])


def split(op: nodes.Split, x: Array) -> list[Array]:
    ends = np.cumsum([part.width // op.heads for part in op.outputs])
    return [flat(part) for part in np.split(by_heads(x, op.heads), ends[:-1], -1)]


def rms_norm(op: nodes.RmsNorm, x: Array) -> Array:
    heads = x.reshape(-1, *op.weight.shape)
    if op.is_centred:
        heads = heads - heads.mean(-1, keepdims=True)
    normed: Array = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + op.epsilon) * op.weight
    return normed.reshape(x.shape)


def clip_norm(op: nodes.ClipNorm, x: Array, position: int) -> Array:
    heads = by_heads(x if op.factors is None else x * op.factors, x.shape[1] // op.head_size)
    shrinking = np.minimum(op.limit / (np.linalg.norm(heads, axis=-1, keepdims=True) + 1e-6), 1)
    lengths = (position + 1 + np.arange(len(x), dtype=np.float32)) / op.grows_after
    gains: Array = 1 + op.growth * np.log(np.maximum(lengths, 1))
    return flat(heads * shrinking * gains[:, None, None])


def attend_residuals(op: nodes.AttendResiduals, blocks: Array) -> Array:
    """`blocks` is [blocks, rows, width]."""
    normed = blocks / np.sqrt(np.mean(blocks**2, -1, keepdims=True) + op.epsilon)
    weights = softmax(normed @ op.query, 0)
    mixed: Array = np.einsum("br,brw->rw", weights, normed if op.norms_values else blocks)
    return mixed


def head_matmul(op: nodes.HeadMatmul, x: Array) -> Array:
    matrices = (m if op.is_transposed else m.T for m in map(read_floats, op.matrices))
    heads = np.split(x, len(op.matrices), -1)
    return np.hstack([head @ matrix for head, matrix in zip(heads, matrices, strict=True)])


def rotation(op: nodes.Rotation, positions: Array, coordinates: Array) -> Array:
    positions = positions // op.stride * op.stride
    along = coordinates[positions][:, op.axes] if op.axes else positions[:, None]
    angles = along.astype(np.float32) * op.frequencies
    return np.hstack([op.amplitude * np.cos(angles), op.amplitude * np.sin(angles)])


def rope(op: nodes.Rope, x: Array, rotation: Array) -> Array:
    pairs = np.arange(rotation.shape[1] // 2)
    first, second = op.start + np.array(
        (2 * pairs, 2 * pairs + 1) if op.pairs_neighbours else (pairs, pairs + len(pairs))
    )
    cos, sin = np.split(rotation[:, None], 2, -1)
    heads = x.reshape(len(x), -1, op.head_size)
    turned = heads.copy()
    turned[..., first] = heads[..., first] * cos - heads[..., second] * sin
    turned[..., second] = heads[..., second] * cos + heads[..., first] * sin
    return turned.reshape(x.shape)


def hyper_connection(op: nodes.HyperConnection, x: Array, weights: Array) -> Array:
    count = x.shape[1] // op.stream_width
    return flat(np.einsum("riw,rio->row", by_heads(x, count), by_heads(weights, count)))


def mix_streams(op: nodes.MixStreams, x: Array, gates: Array) -> Array:
    mean: Array = by_heads(x * sigmoid(gates), x.shape[1] // op.outputs[0].width).mean(1)
    return mean


def match_streams(op: nodes.MatchStreams, x: Array, keys: Array) -> Array:
    products = by_heads(x * keys, op.outputs[0].width)
    scores = products.sum(-1) / products.shape[-1] ** 0.5
    roots: Array = np.sign(scores) * np.sqrt(np.maximum(np.abs(scores), op.least))
    return roots


def embed_ngrams(op: nodes.EmbedNgrams, ids: Array) -> Array:
    table = op.hashed.table
    starts = np.cumsum([0, *(shard.shape[0] for shard in table)])
    shards = np.searchsorted(starts, ids.ravel(), "right") - 1
    places = zip(shards, (ids.ravel() - starts[shards]).tolist(), strict=True)
    return np.stack([read_floats(table[shard].at(row)) for shard, row in places]).reshape(
        len(ids), -1
    )


def sinkhorn(op: nodes.Sinkhorn, x: Array) -> Array:
    matrices = softmax(by_heads(x, round(x.shape[1] ** 0.5))) + op.epsilon
    for axis in (1, *(2, 1) * (op.iterations - 1)):
        matrices /= matrices.sum(axis, keepdims=True) + op.epsilon
    return flat(matrices)
