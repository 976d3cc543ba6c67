"""What all towers share: patches and their positions, and the layers of a vision transformer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ouzel import elementary
from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, Floats, StoredTensor
from ouzel.graph import Names, Program, Tensor, Weights, nodes, ops, optimize, record, vision
from ouzel.images.source import Size
from ouzel.images.tiling import Tiling
from ouzel.models.settings import Settings

_LEVELS = (np.arange(256) / 127.5 - 1).astype(np.float32)  # each tower takes values in -1 to 1
_MOST_LAYERS = 256


def with_biases(modules: dict[str, tuple[str, str]]) -> Names:
    """The names of each module's weight, and of its bias under the role with "_bias"."""
    return {
        role + suffix: (f"{name}.{kind}", f"{gguf_name}.{kind}")
        for role, (name, gguf_name) in modules.items()
        for suffix, kind in (("", "weight"), ("_bias", "bias"))
    }


class Tower(ABC):
    """The checkpoint holds only the tower's tensors, without the prefix of its module."""

    MODEL_TYPES: ClassVar[tuple[str, ...]]  # of config.json
    ARCHITECTURES: ClassVar[tuple[str, ...]]  # of the language model's GGUF file
    PROJECTOR: ClassVar[str]  # of the mmproj file
    NAMES: ClassVar[Names]
    PLACEHOLDER: ClassVar[str]  # the special token at each position that takes a row of the tower
    IN_TEMPLATE: ClassVar[str]  # what the chat template writes for an image

    merge: int  # a token stands for a square of so many patches a side
    table_values: int  # the most that are read at once from its table of positions
    is_bidirectional = False  # in the language model's sliding windows

    def __init__(self, checkpoint: Checkpoint, text_width: int) -> None:
        self.weights, self.text_width = Weights(checkpoint, self.NAMES), text_width
        self.settings = settings = Settings(checkpoint)
        self.width = settings.integer("vision_config.hidden_size", "vision.embedding_length")
        self.patch_size = settings.integer("vision_config.patch_size", "vision.patch_size", 16)
        depth_keys = ("vision_config.num_hidden_layers", "vision_config.depth")
        depth = settings.integer(depth_keys, "vision.block_count", most=_MOST_LAYERS)
        self.layers = [self.weights.layer(index) for index in range(depth)]
        names = ("vision_config.num_attention_heads", "vision_config.num_heads")
        heads = settings.integer(names, "vision.attention.head_count")
        self.head_size, rest = divmod(self.width, heads)
        if rest or self.head_size % 4 or self.head_size > nodes.MAX_HEAD_SIZE:
            settings.refuse(names, "vision.attention.head_count", "heads of a multiple of 4 values")
        names = ("vision_config.layer_norm_eps", "vision_config.rms_norm_eps")
        self.epsilon = settings.number(names, "vision.attention.layer_norm_epsilon", 1e-6)
        names = ("vision_config.hidden_act", "vision_config.hidden_activation")
        settings.choice(names, None, "gelu_pytorch_tanh")

        # PyTorch's convolutions have the channel first, and MLX's last. Qwen's takes two frames.
        shape = self.weights["patch"].shape
        self._is_channel_first = len(shape) > 2 and shape[1] == 3
        self._frames = max(1, math.prod(shape[1:]) // (3 * self.patch_size**2))
        self._pixel_width = self._frames * 3 * self.patch_size**2
        self.input_width = self._pixel_width + self.width

    @abstractmethod
    def tile(self, size: Size, most_tokens: int | None) -> Tiling:
        """How to show an image of this size. `most_tokens` replaces the model's usual limit."""

    @abstractmethod
    def write_positions(self, out: Floats) -> None:
        """Fill [rows, columns, width] with each patch's position embedding."""

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Map embedded patches [patches, width] to [tokens, the language model's width]."""

    @property
    def token_pixels(self) -> int:
        """The side of the square that a token stands for."""
        return self.merge * self.patch_size

    def record(self) -> Program:
        """Check every tensor's name and shape, and read the small vectors."""
        program = optimize(record(lambda patches: self.forward(self._embed(patches))))
        self.weights.require_all_used()
        return program

    def write_inputs(self, view: NDArray[np.uint8], out: Floats) -> None:
        """Fill [rows, columns, input_width] with each patch's pixels, and then its position."""
        size, columns = self.patch_size, out.shape[1]
        for row, strip in zip(out, np.split(view, len(out)), strict=True):
            patches = _LEVELS[strip].reshape(1, size, columns, size, 3).repeat(self._frames, 0)
            axes = (2, 4, 0, 1, 3) if self._is_channel_first else (2, 0, 1, 3, 4)
            row[:, : self._pixel_width] = patches.transpose(axes).reshape(columns, -1)
        self.write_positions(out[..., self._pixel_width :])

    def linear(self, x: Tensor, weights: Weights, role: str, width: int | None = None) -> Tensor:
        x = ops.matmul(x, weights[role], width)
        return ops.multiply_add(x, offsets=weights.vector(f"{role}_bias", x.width))

    def layer_norm(self, x: Tensor, weights: Weights, role: str) -> Tensor:
        x = ops.rms_norm(x, weights.vector(role, x.width), self.epsilon, is_centred=True)
        return ops.multiply_add(x, offsets=weights.vector(f"{role}_bias", x.width))

    def plain_layer(
        self, x: Tensor, weights: Weights, turn: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Tensor:
        """A pre-norm layer with biases and an MLP without a gate. `turn` applies RoPE."""
        normed, roles = self.layer_norm(x, weights, "attention_norm"), ("query", "key", "value")
        if "query_key_value" in weights:
            joined = self.linear(normed, weights, "query_key_value", 3 * x.width)
            queries, keys, values = ops.split(joined, x.width, x.width, x.width)
        else:
            queries, keys, values = (self.linear(normed, weights, role, x.width) for role in roles)
        scale = elementary.inverse_root(self.head_size)
        attended = vision.attend(turn(queries), turn(keys), values, self.head_size, scale)
        x = x + self.linear(attended, weights, "attention_output", x.width)
        # The first mmproj files have the two names the other way round.
        up, down = ("up", "down") if weights["up"].shape[-1] == x.width else ("down", "up")
        hidden = vision.gelu(self.linear(self.layer_norm(x, weights, "mlp_norm"), weights, up))
        return x + self.linear(hidden, weights, down, x.width)

    def _embed(self, patches: Tensor) -> Tensor:
        weights, inputs = self.weights, vision.image_rows(patches, self.input_width)
        pixels, x = ops.split(inputs, self._pixel_width, self.width)
        x = x + ops.matmul(pixels, _flat(weights["patch"]), self.width)
        if "second_frame" in weights:
            x = x + ops.matmul(pixels, _flat(weights["second_frame"]), self.width)
        bias = weights.vector("patch_bias", x.width) if "patch_bias" in self.NAMES else None
        return ops.multiply_add(x, offsets=bias)


def _flat(kernel: StoredTensor) -> StoredTensor:
    """A convolution's kernel as a matrix. Patches do not overlap, so it is one."""
    if len(kernel.shape) > 2 and kernel.planes:
        raise ModelError(f"the convolution {kernel.name} is quantized; it must be floats")
    return replace(kernel, shape=(*kernel.shape[:1], math.prod(kernel.shape[1:])))
