"""A multi-token head: one more layer, from a token and the row before it to the token after it.

The model's own pass fills that layer's keys and values. A draft is a pass of the head alone, in
which its own result stands in for the model's last row.
"""

from collections.abc import Callable
from typing import NamedTuple

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import decoder

NAMES: Names = {
    "head_input": ("mtp.fc.weight", "blk.{}.nextn.eh_proj.weight"),
    "head_token_norm": ("mtp.pre_fc_norm_embedding.weight", "blk.{}.nextn.enorm.weight"),
    "head_row_norm": ("mtp.pre_fc_norm_hidden.weight", "blk.{}.nextn.hnorm.weight"),
    "head_norm": ("mtp.norm.weight", "blk.{}.nextn.shared_head_norm.weight"),
}


class Parts(NamedTuple):
    """Of a decoder. They also serve the layer that is numbered after its last."""

    frame: decoder.Config
    attend: decoder.Part
    mlp: decoder.Part


MakeParts = Callable[[Tensor], Parts]  # from the tokens


def forward(make_parts: MakeParts, weights: Weights, tokens: Tensor) -> Tensor:
    """The logits of `decoder.forward`, bit for bit."""
    frame, attend, mlp = parts = make_parts(tokens)
    x = embedded = ops.embed(tokens, weights["embedding"])
    for layer in map(weights.layer, range(frame.layer_count)):
        x = decoder.layer(frame, layer, x, attend, mlp)
    x = frame.norm(x, weights, "output_norm")
    _head(parts, weights, embedded, ops.delay(x))  # of which only the state is needed
    return decoder.output_head(ops.output_rows(x), weights, is_tied=frame.is_tied)


def draft(make_parts: MakeParts, weights: Weights, tokens: Tensor) -> Tensor:
    """For one row of each sequence, so that what is delayed comes from its state alone."""
    parts = make_parts(tokens)
    embedded = ops.embed(tokens, weights["embedding"])
    x = _head(parts, weights, embedded, ops.delay(embedded))
    ops.delay(x)  # for the next token of the draft
    return decoder.output_head(ops.output_rows(x), weights, is_tied=parts.frame.is_tied)


def _head(parts: Parts, weights: Weights, embedded: Tensor, previous: Tensor) -> Tensor:
    frame, own = parts.frame, weights.layer(parts.frame.layer_count)
    both = ops.join(
        frame.norm(embedded, own, "head_token_norm"), frame.norm(previous, own, "head_row_norm")
    )
    x = ops.matmul(both, own["head_input"], embedded.width)
    x = decoder.layer(frame, own, x, parts.attend, parts.mlp)
    return frame.norm(x, own, "head_norm" if "head_norm" in own else "output_norm")
