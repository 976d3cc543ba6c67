"""A vision tower's ops, and what images change in a language model's."""

import math
from collections.abc import Sequence

import numpy as np

from ouzel.backends.base import Span, SpanImage
from ouzel.backends.reference.rows import Array, by_heads, flat, softmax
from ouzel.graph import vision


def with_image_rows(x: Array, span: Span) -> Array:
    """x, in which the rows of each image are replaced by its values."""
    positions = span.position + np.arange(len(x))
    for image in span.images:
        if (is_inside := (image.position <= positions) & (positions < image.end)).any():
            assert image.values is not None
            x[is_inside] = image.values[positions[is_inside] - image.position]
    return x


def coordinates(images: Sequence[SpanImage], end: int) -> Array:
    """[positions, 3]: the time, row and column of each position before `end`, for RoPE."""
    along = np.repeat(np.arange(end)[:, None], 3, 1)
    for image in images:
        inside = np.indices((1, image.rows, image.columns)).reshape(3, -1).T
        own = along[image.position : image.end]
        own[:] = own[:1] + inside[: len(own)]
        along[image.end :] -= len(inside) - max(image.rows, image.columns)
    return along


def sees_ahead(span: Span, positions: Array) -> Array:
    """[rows, positions]: whether the two lie in the same bidirectional image."""
    rows = span.position + np.arange(len(span.tokens))[:, None]
    is_seen = np.zeros((len(rows), len(positions)), bool)
    for image in span.images:
        first, last = np.minimum(rows, positions), np.maximum(rows, positions)
        is_seen |= image.is_bidirectional & (image.position <= first) & (last < image.end)
    return is_seen


def attend(op: vision.AttendPatches, *inputs: Array) -> Array:
    queries, keys, values = (by_heads(x, x.shape[1] // op.head_size) for x in inputs)
    weights = softmax(np.einsum("rhd,phd->rhp", queries, keys, optimize=True) * op.scale)
    return flat(np.einsum("rhp,phd->rhd", weights, values, optimize=True))


def merge(op: vision.MergePatches, x: Array, image: SpanImage) -> Array:
    side = op.side
    squares = x.reshape(-1, side, image.columns // side, side, x.shape[1]).swapaxes(1, 2)
    merged = squares.reshape(-1, side * side, x.shape[1])
    return merged.sum(1) if op.outputs[0].width == x.shape[1] else flat(merged)


def exact_gelu(x: Array) -> Array:
    result: Array = x * (1 + np.vectorize(math.erf, [np.float32])(x / math.sqrt(2))) / 2
    return result
