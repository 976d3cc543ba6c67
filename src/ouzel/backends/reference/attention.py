"""The attention ops, which read the KV cache."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ouzel.backends.reference.rows import Array, by_heads, flat, softmax
from ouzel.graph import Floats, nodes


class Visible(NamedTuple):
    entries: Array  # [entries, width]
    is_seen: Array  # [rows, entries]


def attend(op: nodes.Attend, queries: Array, visible: Visible, biases: Array | int = 0) -> Array:
    """Each cached entry is one position's keys and then its values."""
    keys, values = (x.reshape(len(x), -1, op.head_size) for x in np.split(visible.entries, 2, -1))
    grouped = queries.reshape(len(queries), keys.shape[1], -1, op.head_size)  # by key head
    scores = np.einsum("rhgd,phd->rhgp", grouped, keys, optimize=True) * op.scale
    biased = scores.reshape(len(queries), -1, len(keys)) + biases
    weights = _weigh(biased, visible.is_seen, op.sinks)
    mixed: Array = np.einsum("rhgp,phd->rhgd", weights.reshape(scores.shape), values, optimize=True)
    return mixed.reshape(queries.shape)


def attend_relative(
    op: nodes.AttendRelative, queries: Array, visible: Visible, weights: Array, sinks: Array
) -> Array:
    """The last entries are the rows' own. Scores are relative to the sink, which is then 0."""
    heads, extent = sinks.shape[1], op.profiles.shape[1]
    places = np.arange(len(visible.entries))
    distances = (places[-len(queries) :, None] - places).clip(0, extent)
    by_distance = by_heads(weights, heads) @ np.pad(op.profiles, [(0, 0), (0, 1)])
    biases = np.take_along_axis(by_distance, distances[:, None], -1) - sinks[..., None]
    return attend(replace(op, sinks=np.zeros(heads, np.float32)), queries, visible, biases)


def within_blocks(op: nodes.AttendBlocks, visible: Visible, selection: Array) -> Visible:
    """Of the positions that a row sees, those of its selected blocks and of its unfinished one."""
    return Visible(visible.entries, _seen_within(visible.is_seen, selection, op.block_size))


def indexer_top_k(
    op: nodes.IndexerTopK,
    queries: Array,
    weights: Array,
    visible: Visible,
    blocks: Array | None = None,
) -> Array:
    """If a row sees too few entries, the ids of some that it cannot see pad its result."""
    count, size, is_seen = op.outputs[0].width, op.block_size, visible.is_seen
    if op.candidates and blocks is not None:
        newest = _newest_block(is_seen, op.candidates.block_size)
        is_seen = _seen_within(is_seen, np.hstack([blocks, newest]), op.candidates.block_size)
    if size > 1:
        is_seen = np.arange(is_seen.shape[1]) // size < _newest_block(is_seen, size)
    scores = np.maximum(by_heads(queries, weights.shape[1]) @ visible.entries.T, 0)
    index_scores = np.where(is_seen, np.einsum("rh,rhe->re", weights, scores), -np.inf)
    padding = count * size + -is_seen.shape[1] % size
    index_scores = np.pad(index_scores, [(0, 0), (0, padding)], constant_values=-np.inf)
    index_scores = index_scores.reshape(len(queries), -1, size).max(-1)
    return np.sort(np.argsort(-index_scores, stable=True)[:, :count])


def attend_latent(
    op: nodes.AttendLatent, queries: Array, sources: list[Visible], selection: Array | None = None
) -> Array:
    entries, seen = np.vstack([s.entries for s in sources]), [s.is_seen for s in sources]
    if selection is not None:
        seen[-1] = _seen_within(seen[-1], selection, op.block_size)
    heads = queries.shape[1] // entries.shape[1]
    weights = _weigh(by_heads(queries, heads) @ entries.T * op.scale, np.hstack(seen), op.sinks)
    return flat(weights @ entries[:, : op.outputs[0].width // heads])


def _seen_within(is_seen: Array, selection: Array, block_size: int) -> Array:
    blocks = np.arange(is_seen.shape[1]) // block_size
    unfinished = is_seen.sum(1, keepdims=True) // block_size
    kept: Array = is_seen & [np.isin(blocks, ids) for ids in np.hstack([selection, unfinished])]
    return kept


def _newest_block(is_seen: Array, block_size: int) -> Array:
    newest: Array = (is_seen.sum(1, keepdims=True) - 1) // block_size
    return newest


def _weigh(scores: Array, is_seen: Array, sinks: Floats | None) -> Array:
    """The softmax of scores [rows, heads, entries]. A sink only adds to the denominator."""
    sunk = np.full((*scores.shape[:2], 1), -np.inf if sinks is None else sinks[:, None], np.float32)
    masked = np.where(is_seen[:, None], scores, -np.inf)
    return softmax(np.concatenate([masked, sunk], -1))[..., :-1]
