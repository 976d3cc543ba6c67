"""The multi-token prediction (MTP) head: one more layer, which drafts the token after the next.

Its inputs are a token's embedding and the hidden state before it. The model's own pass fills its KV
cache. A draft runs the MTP head alone, feeding its output back as the hidden state.
"""

from collections.abc import Callable
from typing import NamedTuple

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import decoder

NAMES: Names = {
    "mtp_input": ("mtp.fc.weight", "blk.{}.nextn.eh_proj.weight"),
    "mtp_token_norm": ("mtp.pre_fc_norm_embedding.weight", "blk.{}.nextn.enorm.weight"),
    "mtp_row_norm": ("mtp.pre_fc_norm_hidden.weight", "blk.{}.nextn.hnorm.weight"),
    "mtp_norm": ("mtp.norm.weight", "blk.{}.nextn.shared_head_norm.weight"),
}


class DecoderParts(NamedTuple):
    """What a decoder's layers are made of. The MTP head is one more layer of the same parts."""

    frame: decoder.Config
    attend: decoder.Part
    mlp: decoder.Part


MakeParts = Callable[[Tensor], DecoderParts]  # records what they share, such as RoPE's angles


def forward(make_parts: MakeParts, weights: Weights, tokens: Tensor) -> Tensor:
    """`decoder.forward`, with the same logits, which also fills the MTP head's KV cache."""
    frame, attend, mlp = parts = make_parts(tokens)
    x = embedded = ops.embed(tokens, weights["embedding"])
    for layer in map(weights.layer, range(frame.layer_count)):
        x = decoder.layer(frame, layer, x, attend, mlp)
    x = frame.norm(x, weights, "output_norm")
    _mtp_head(parts, weights, embedded, ops.token_shift(x))  # only for what it caches
    return decoder.lm_head(ops.output_rows(x), weights, is_tied=frame.is_tied)


def draft(make_parts: MakeParts, weights: Weights, tokens: Tensor) -> Tensor:
    """The MTP head alone. It gets one row a sequence, so `token_shift` gives the saved row."""
    parts = make_parts(tokens)
    embedded = ops.embed(tokens, weights["embedding"])
    x = _mtp_head(parts, weights, embedded, ops.token_shift(embedded))
    ops.token_shift(x)  # saves the hidden state for the next token of the draft
    return decoder.lm_head(ops.output_rows(x), weights, is_tied=parts.frame.is_tied)


def _mtp_head(parts: DecoderParts, weights: Weights, embedded: Tensor, previous: Tensor) -> Tensor:
    frame, own = parts.frame, weights.layer(parts.frame.layer_count)
    both = ops.join(
        frame.norm(embedded, own, "mtp_token_norm"), frame.norm(previous, own, "mtp_row_norm")
    )
    x = ops.matmul(both, own["mtp_input"], embedded.width)
    x = decoder.layer(frame, own, x, parts.attend, parts.mlp)
    return frame.norm(x, own, "mtp_norm" if "mtp_norm" in own else "output_norm")
