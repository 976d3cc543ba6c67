"""Gemma 4's tower: layers like its language model's, over an image of any proportions."""

import math

import numpy as np

from ouzel.formats import Checkpoint, Floats, read_floats
from ouzel.graph import Tensor, Weights, ops, require_shape, vision
from ouzel.images.source import Size
from ouzel.images.tiling import Tiling
from ouzel.models import decoder, rope
from ouzel.models.towers.tower import Tower

_LAYER, _BLOCK = "encoder.layers.{}", "v.blk.{}"
_USUAL_TOKENS, _MOST_TOKENS = 280, 1120
_MODULES = {
    "attention_norm": ("input_layernorm", "ln1"),
    "query": ("self_attn.q_proj.linear", "attn_q"),
    "key": ("self_attn.k_proj.linear", "attn_k"),
    "value": ("self_attn.v_proj.linear", "attn_v"),
    "query_norm": ("self_attn.q_norm", "attn_q_norm"),
    "key_norm": ("self_attn.k_norm", "attn_k_norm"),
    "attention_output": ("self_attn.o_proj.linear", "attn_out"),
    "after_attention": ("post_attention_layernorm", "attn_post_norm"),
    "mlp_norm": ("pre_feedforward_layernorm", "ln2"),
    "gate": ("mlp.gate_proj.linear", "ffn_gate"),
    "up": ("mlp.up_proj.linear", "ffn_up"),
    "down": ("mlp.down_proj.linear", "ffn_down"),
    "after_mlp": ("post_feedforward_layernorm", "ffn_post_norm"),
}


class Gemma4Tower(Tower):
    MODEL_TYPES = ARCHITECTURES = ("gemma4",)
    PROJECTOR = "gemma4v"
    PLACEHOLDER = IN_TEMPLATE = "<|image|>"
    NAMES = {  # noqa: RUF012
        **decoder.expand("*", f"{_LAYER}.*.weight", f"{_BLOCK}.*.weight", _MODULES),
        "patch": ("patch_embedder.input_proj.weight", "v.patch_embd.weight"),
        "positions": ("patch_embedder.position_embedding_table", "v.position_embd.weight"),
        "output_means": ("std_bias", "v.std_bias"),
        "output_scales": ("std_scale", "v.std_scale"),
        "projection": ("embed_vision.embedding_projection.weight", "mm.input_projection.weight"),
    }

    def __init__(self, checkpoint: Checkpoint, text_width: int) -> None:
        super().__init__(checkpoint, text_width)
        settings = self.settings
        settings.forbid("vision_config.use_clipped_linears")
        keys = ("vision_config.pooling_kernel_size", "vision.projector.scale_factor")
        self.merge = settings.integer(*keys, 3)
        self._usual_tokens = settings.integer("vision_soft_tokens_per_image", None, _USUAL_TOKENS)
        self._theta = settings.number("vision_config.rope_parameters.rope_theta", None, 100)
        both_ways = settings.get("text_config.use_bidirectional_attention") == "vision"
        self.is_bidirectional = settings.is_gguf or both_ways
        require_shape(self.weights["positions"], 2, None, self.width)  # by column, and by row
        self._longest_side = self.weights["positions"].shape[1] // self.merge  # in tokens
        self.table_values = min(self._longest_side, _MOST_TOKENS) * self.merge * self.width

    def tile(self, size: Size, most_tokens: int | None) -> Tiling:
        """Every image is scaled to fill the tokens, whether up or down."""
        most, unit = min(most_tokens or self._usual_tokens, _MOST_TOKENS), self.token_pixels
        factor = math.sqrt(most * unit**2 / (size.width * size.height))
        longest = min(most, self._longest_side)
        grid = Size(*(min(max(1, math.floor(factor * side / unit)), longest) for side in size))
        view, tokens = Size(grid.width * unit, grid.height * unit), grid.width * grid.height
        return Tiling(
            (view,), "BICUBIC", view, grid, f"<|image>{self.PLACEHOLDER * tokens}<image|>"
        )

    def write_positions(self, out: Floats) -> None:
        table, (rows, columns, _) = self.weights["positions"], out.shape
        out[:] = read_floats(table.at(0).between(0, columns))
        out += read_floats(table.at(1).between(0, rows))[:, None]

    def forward(self, x: Tensor) -> Tensor:
        weights, frequencies = (
            self.weights,
            rope.Rope(self._theta, self.head_size // 2).frequencies(),
        )
        rotations = [
            ops.rotation(x, frequencies, axes=(axis,) * len(frequencies))
            for axis in (rope.COLUMN, rope.ROW)
        ]
        for layer in self.layers:
            attended = self._attention(self._norm(x, layer, "attention_norm"), layer, rotations)
            x = x + self._norm(attended, layer, "after_attention")
            normed = self._norm(x, layer, "mlp_norm")
            gates = ops.matmul(normed, layer["gate"])
            hidden = ops.gate(ops.matmul(normed, layer["up"], gates.width), gates, "gelu")
            x = x + self._norm(ops.matmul(hidden, layer["down"], x.width), layer, "after_mlp")

        x = vision.merge(x, self.merge, sums=True) * (math.sqrt(x.width) / self.merge**2)
        if weights.has("output_means", self.settings.get("vision_config.standardize")):
            x = ops.multiply_add(x, offsets=np.negative(weights.vector("output_means", x.width)))
            x = ops.multiply_add(x, weights.vector("output_scales", x.width))
        x = ops.matmul(
            ops.rms_norm(x, x.width, self.epsilon), weights["projection"], self.text_width
        )
        return x / math.sqrt(
            x.width
        )  # the language model scales all embeddings, but should not these

    def _norm(self, x: Tensor, weights: Weights, role: str, size: int = 0) -> Tensor:
        return ops.rms_norm(x, weights.vector(role, size or x.width), self.epsilon)

    def _attention(self, x: Tensor, weights: Weights, rotations: list[Tensor]) -> Tensor:
        size = self.head_size

        def turned(role: str) -> Tensor:  # each half of a head by one axis
            heads = self._norm(ops.matmul(x, weights[role], x.width), weights, f"{role}_norm", size)
            return ops.rope(
                ops.rope(heads, rotations[0], size), rotations[1], size, start=size // 2
            )

        values = ops.rms_norm(ops.matmul(x, weights["value"], x.width), size, self.epsilon)
        attended = vision.attend(turned("query"), turned("key"), values, size, scale=1)
        return ops.matmul(attended, weights["attention_output"], x.width)
