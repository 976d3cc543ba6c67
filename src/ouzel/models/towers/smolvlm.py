"""SmolVLM's tower: SigLIP on square tiles, and on the whole image shrunk to one more."""

import math

from ouzel.formats import Checkpoint, Floats
from ouzel.graph import Tensor, ops, require_shape, vision
from ouzel.images.source import Size
from ouzel.images.tiling import Tiling
from ouzel.models.towers.tower import Tower, with_biases

_LAYER, _BLOCK = "encoder.layers.{}", "v.blk.{}"
_MOST_TILES = 4  # along the longer side
_EDGE = "<fake_token_around_image>"


class SmolVlmTower(Tower):
    MODEL_TYPES = ("idefics3",)
    ARCHITECTURES = ("llama",)
    PROJECTOR = "idefics3"
    PLACEHOLDER = IN_TEMPLATE = "<image>"
    NAMES = {  # noqa: RUF012
        **with_biases({
            "patch": ("embeddings.patch_embedding", "v.patch_embd"),
            "attention_norm": (f"{_LAYER}.layer_norm1", f"{_BLOCK}.ln1"),
            "query": (f"{_LAYER}.self_attn.q_proj", f"{_BLOCK}.attn_q"),
            "key": (f"{_LAYER}.self_attn.k_proj", f"{_BLOCK}.attn_k"),
            "value": (f"{_LAYER}.self_attn.v_proj", f"{_BLOCK}.attn_v"),
            "attention_output": (f"{_LAYER}.self_attn.out_proj", f"{_BLOCK}.attn_out"),
            "mlp_norm": (f"{_LAYER}.layer_norm2", f"{_BLOCK}.ln2"),
            "up": (f"{_LAYER}.mlp.fc1", f"{_BLOCK}.ffn_up"),
            "down": (f"{_LAYER}.mlp.fc2", f"{_BLOCK}.ffn_down"),
            "output_norm": ("post_layernorm", "v.post_ln"),
        }),
        "positions": ("embeddings.position_embedding.weight", "v.position_embd.weight"),
        "projection": ("connector.modality_projection.proj.weight", "mm.model.fc.weight"),
    }  # fmt: skip

    def __init__(self, checkpoint: Checkpoint, text_width: int) -> None:
        super().__init__(checkpoint, text_width)
        self.merge = self.settings.integer("scale_factor", "vision.projector.scale_factor", 2)
        keys = ("vision_config.image_size", "vision.image_size")
        self._side = self.settings.integer(*keys) // self.token_pixels  # of a tile, in tokens
        require_shape(self.weights["positions"], (self._side * self.merge) ** 2, self.width)
        self.table_values = math.prod(self.weights["positions"].shape)

    def tile(self, size: Size, most_tokens: int | None) -> Tiling:
        tilings = [self._tile(size, count) for count in range(_MOST_TILES, 0, -1)]
        return next((t for t in tilings if t.tokens <= (most_tokens or t.tokens)), tilings[-1])

    def write_positions(self, out: Floats) -> None:
        out[:] = self.weights.floats("positions", out[..., 0].size, self.width).reshape(out.shape)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.plain_layer(x, layer)
        merged = vision.merge(self.layer_norm(x, self.weights, "output_norm"), self.merge)
        return ops.matmul(merged, self.weights["projection"], self.text_width)

    def _tile(self, size: Size, count: int) -> Tiling:
        """The longer side takes `count` tiles. The other is scaled, then stretched to fit too."""
        tile, ratio = self._side * self.token_pixels, size.width / size.height
        longer = count * tile
        shorter = int(longer / ratio if ratio >= 1 else longer * ratio)
        shorter = max(1, shorter + shorter % 2)
        scaled = Size(longer, shorter) if ratio >= 1 else Size(shorter, longer)
        columns, rows = (math.ceil(side / tile) for side in scaled)

        tokens = self.PLACEHOLDER * self._side**2
        lines = [
            "".join(f"{_EDGE}<row_{y + 1}_col_{x + 1}>{tokens}" for x in range(columns)) + "\n"
            for y in range(rows if count > 1 else 0)
        ]
        text = "".join([*lines, "\n" * (count > 1), f"{_EDGE}<global-img>{tokens}{_EDGE}"])
        sizes = (scaled, Size(columns * tile, rows * tile))
        return Tiling(sizes, "LANCZOS", Size(tile, tile), Size(self._side, self._side), text)
