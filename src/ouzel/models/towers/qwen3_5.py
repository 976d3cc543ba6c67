"""The tower of Qwen3.5 to 3.8 and Flash-Next, which keeps an image near its own size."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ouzel.formats import Checkpoint, Floats, read_floats
from ouzel.graph import Tensor, ops, require_shape, vision
from ouzel.images.source import Size
from ouzel.images.tiling import Tiling
from ouzel.models import rope
from ouzel.models.towers.tower import Tower, with_biases

_LAYER, _BLOCK = "blocks.{}", "v.blk.{}"
# Attention's time grows with the square of the tokens, so by default there are far fewer than the
# model allows.
_FEWEST_TOKENS, _USUAL_TOKENS, _MOST_TOKENS = 64, 1024, 16384
_THETA, _EPSILON = 10_000, 1e-6


class Qwen35Tower(Tower):
    MODEL_TYPES = ("qwen3_5", "qwen3_5_moe", "qwen4_exp")
    ARCHITECTURES = ("qwen35", "qwen35moe", "qwen4exp")
    PROJECTOR = "qwen3vl_merger"
    PLACEHOLDER = "<|image_pad|>"
    IN_TEMPLATE = f"<|vision_start|>{PLACEHOLDER}<|vision_end|>"
    NAMES = {  # noqa: RUF012
        **with_biases({
            "patch": ("patch_embed.proj", "v.patch_embd"),
            "attention_norm": (f"{_LAYER}.norm1", f"{_BLOCK}.ln1"),
            "query_key_value": (f"{_LAYER}.attn.qkv", f"{_BLOCK}.attn_qkv"),
            "attention_output": (f"{_LAYER}.attn.proj", f"{_BLOCK}.attn_out"),
            "mlp_norm": (f"{_LAYER}.norm2", f"{_BLOCK}.ln2"),
            "up": (f"{_LAYER}.mlp.linear_fc1", f"{_BLOCK}.ffn_up"),
            "down": (f"{_LAYER}.mlp.linear_fc2", f"{_BLOCK}.ffn_down"),
            "output_norm": ("merger.norm", "v.post_ln"),
            "merger_up": ("merger.linear_fc1", "mm.0"),
            "merger_down": ("merger.linear_fc2", "mm.2"),
        }),
        "second_frame": ((), "v.patch_embd.weight.1"),
        "positions": ("pos_embed.weight", "v.position_embd.weight"),
    }  # fmt: skip

    def __init__(self, checkpoint: Checkpoint, text_width: int) -> None:
        super().__init__(checkpoint, text_width)
        self.settings.forbid("vision_config.deepstack_visual_indexes")
        self.epsilon = _EPSILON  # an mmproj file states the language model's
        keys = ("vision_config.spatial_merge_size", "vision.spatial_merge_size")
        self.merge = self.settings.integer(*keys, 2)
        self._side = math.isqrt(self.weights["positions"].shape[0])  # of the table's square
        require_shape(self.weights["positions"], self._side**2, self.width)
        self.table_values = self._side**2 * self.width

    def tile(self, size: Size, most_tokens: int | None) -> Tiling:
        most, unit = min(most_tokens or _USUAL_TOKENS, _MOST_TOKENS), self.token_pixels
        area = size.width * size.height
        sides = [round(side / unit) for side in size]
        if math.prod(sides) < _FEWEST_TOKENS:
            factor = math.sqrt(_FEWEST_TOKENS * unit**2 / area)
            sides = [math.ceil(side * factor / unit) for side in size]
        if math.prod(sides) > most:
            divisor = math.sqrt(area / (most * unit**2))
            sides = [min(max(1, math.floor(side / divisor / unit)), most) for side in size]
        view = Size(sides[0] * unit, sides[1] * unit)
        text = self.IN_TEMPLATE.replace(self.PLACEHOLDER, self.PLACEHOLDER * math.prod(sides))
        return Tiling((view,), "BICUBIC", view, Size(*sides), text)

    def write_positions(self, out: Floats) -> None:
        """The table is stretched over the image, bilinearly and with the corners aligned."""
        table = read_floats(self.weights["positions"]).reshape(self._side, self._side, self.width)
        left, right, shares = self._neighbours(out.shape[1])
        for row, above, below, share in zip(out, *self._neighbours(len(out)), strict=True):
            line = table[above] * (1 - share) + table[below] * share
            row[:] = line[left] * (1 - shares) + line[right] * shares

    def forward(self, x: Tensor) -> Tensor:
        weights, frequencies = self.weights, rope.Rope(_THETA, self.head_size // 2).frequencies()
        axes = (rope.ROW,) * len(frequencies) + (rope.COLUMN,) * len(frequencies)
        rotation = ops.rotation(x, np.tile(frequencies, 2), axes=axes)
        turn = partial(ops.rope, rotation=rotation, head_size=self.head_size)
        for layer in self.layers:
            x = self.plain_layer(x, layer, turn)
        merged = vision.merge(self.layer_norm(x, weights, "output_norm"), self.merge)
        hidden = vision.gelu(self.linear(merged, weights, "merger_up"), is_exact=True)
        return self.linear(hidden, weights, "merger_down", self.text_width)

    def _neighbours(self, count: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """For each of `count` patches: the entries before and after it, and the second's share."""
        places = np.arange(count) * (self._side - 1) / max(1, count - 1)
        before = places.astype(np.intp)
        shares = (places - before).astype(np.float32)[:, None]
        return before, np.minimum(before + 1, self._side - 1), shares
