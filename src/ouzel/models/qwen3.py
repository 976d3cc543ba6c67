"""Dense Qwen3: attention with normed queries and keys, then a gated MLP."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Qwen3",)
MODEL_TYPES = ("qwen3",)
NAMES: Names = {**decoder.NAMES, **attention.NAMES, **mlp.NAMES}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    rope: rope.Rope


def read_config(settings: Settings) -> Config:
    settings.forbid("dual_chunk_attention_config")
    settings.forbid(None, "pooling_type")  # Qwen3's embedding models and rerankers write no text
    heads = attention.read_heads(settings)
    rope.require_whole(settings, heads.size)
    return Config(decoder.read_config(settings), heads, rope.read(settings, heads.size))


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.rotation(tokens)
    attend = partial(attention.mix, heads=config.heads, rotation=rotation, norms=config.decoder)
    return decoder.forward(config.decoder, weights, tokens, attend, partial(mlp.dense, by="silu"))
