"""Attention residuals: a sublayer reads a softmax over blocks of layers, in place of their sum."""

from dataclasses import dataclass, replace

from ouzel.graph import Floats, Tensor, nodes, ops
from ouzel.models.settings import Key, Settings


def read_block_size(settings: Settings, key: Key, layer_count: int) -> int:
    """How many layers add up to a block. The embedding is a block too."""
    least = -(-layer_count // (nodes.MAX_RESIDUAL_BLOCKS - 1))
    return settings.integer(key, "attn_res.block_size", least=least)


@dataclass(frozen=True)
class Stream:
    """The residual stream, as the embedding and the sum of each block's results so far."""

    blocks: tuple[Tensor, ...]
    epsilon: float
    norms_values: bool

    def read(self, query: Floats) -> Tensor:
        return ops.attend_residuals(
            self.blocks, query, self.epsilon, norms_values=self.norms_values
        )

    def plus(self, result: Tensor, *, starts_block: bool = False) -> "Stream":
        *earlier, last = self.blocks
        added = (last, result) if starts_block else (last + result,)
        return replace(self, blocks=(*earlier, *added))
