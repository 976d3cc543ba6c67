"""The recurrent ops, whose state has a fixed size. It is None before position 0."""

from itertools import accumulate
from operator import mul, xor

import numpy as np

from ouzel.backends.reference.rows import Array, by_heads, flat, sigmoid, softmax, softplus
from ouzel.graph import nodes

Advanced = tuple[Array, Array]  # the rows' results, and the state after them


def causal_conv1d(
    op: nodes.CausalConv1d, state: Array | None, x: Array, offsets: Array | None = None
) -> Advanced:
    """The state is the last rows of the input."""
    rows = np.concatenate([np.zeros_like(op.taps[1:]) if state is None else state, x])
    taps = op.taps[:, None]  # [taps, rows, width]
    if offsets is not None:
        by_tap = offsets.reshape(len(x), -1, len(taps)).transpose(2, 0, 1)[::-1]
        taps = taps + by_tap.repeat(x.shape[1] // by_tap.shape[2], 2)
    total = np.sum([rows[i : i + len(x)] * tap for i, tap in enumerate(taps)], 0)
    total += 0 if op.biases is None else op.biases
    return total if isinstance(op, nodes.LinearConv1d) else total * sigmoid(total), rows[len(x) :]


def token_shift(op: nodes.TokenShift, state: Array | None, x: Array) -> Advanced:
    """The state is the last row."""
    return np.concatenate([np.zeros_like(x[:1]) if state is None else state, x[:-1]]), x[-1:]


def hash_ngrams(op: nodes.HashNgrams, state: Array | None, tokens: Array) -> Advanced:
    """The state is the last tokens, the latest first."""
    by, kept, ids = op.by, len(op.by.multipliers) - 1, []
    earlier = [by.boundary] * kept if state is None else state.tolist()
    for token in (tokens if by.token_map is None else by.token_map[tokens]).tolist():
        _, *hashes = accumulate(map(mul, [token, *earlier], by.multipliers), xor)
        by_head = (own % 2**64 for own in hashes for _ in range(len(by.counts) // kept))
        ids.append([s + h % c for s, h, c in zip(by.starts, by_head, by.counts, strict=True)])
        restarts = by.restarts and token == by.boundary
        earlier = [token] * kept if restarts else [token, *earlier[:-1]]
    return np.array(ids), np.array(earlier)


def compress_kv(
    op: nodes.CompressKv, state: Array | None, values: Array, scores: Array
) -> Advanced:
    """The state is the rows of the group before the current one, and the current one's so far."""
    stride, width = len(op.biases), op.outputs[0].width
    rows, means = [] if state is None else list(state), []
    for value, score in zip(values, scores, strict=True):
        rows = rows[stride:] if len(rows) == 2 * stride else rows
        rows.append(np.stack([value, score + op.biases[len(rows) % stride]]))
        start = stride if len(rows) > stride else 0
        earlier = [row[:, :width] for row in rows[:start] if row.shape[1] > width]
        pooled = np.stack(earlier + [row[:, -width:] for row in rows[start:]])
        means.append((pooled[:, 0] * softmax(pooled[:, 1], 0)).sum(0))
    return np.stack(means), np.stack(rows)


def linear_attention(op: nodes.LinearAttention, state: Array | None, *inputs: Array) -> Advanced:
    """The state is [value head, key size, value size]."""
    heads, is_scan = len(op.key_heads), isinstance(op, nodes.SelectiveScan)
    queries, keys = (x.reshape(len(x), -1, op.key_size)[:, op.key_heads] for x in inputs[:2])
    values = by_heads(inputs[2], heads)
    if op.log_decays is None or op.dt_biases is None:
        decays = np.exp(inputs[3])
    else:
        dt = softplus(inputs[3] + op.dt_biases)
        decays = np.exp(op.log_decays * dt)
    betas = dt if is_scan else sigmoid(inputs[4])
    if state is None:
        state = np.zeros((heads, op.key_size, values.shape[2]), np.float32)

    results = []
    for query, key, value, decay, beta in zip(
        queries, keys, values, by_heads(decays, heads), betas, strict=True
    ):
        state = state * decay[..., None]
        predicted = 0 if is_scan else np.einsum("hkv,hk->hv", state, key)
        state = state + np.einsum("hk,hv->hkv", key, beta[:, None] * (value - predicted))
        results.append(np.einsum("hkv,hk->hv", state, query))
    return flat(np.stack(results)), state
