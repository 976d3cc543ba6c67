"""Qwen3 MoE: attention with normed queries and keys, then routed experts."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Qwen3", "Qwen3-Coder")
MODEL_TYPES = ("qwen3_moe", "qwen3moe")
NAMES: Names = {**decoder.NAMES, **attention.NAMES, **mlp.NAMES}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    rope: rope.Rope
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    settings.forbid("dual_chunk_attention_config")
    settings.choice("qkv_bias", None, False)  # only Coder's config states these two
    settings.choice("use_qk_norm", None, True)
    heads = attention.read_heads(settings)
    rope.require_whole(settings, heads.size)
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        rope=rope.read(settings, heads.size),
        mlp=mlp.read_softmax(settings, normalizes=settings.is_gguf),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.rotation(tokens)
    attend = partial(attention.mix, heads=config.heads, rotation=rotation, norms=config.decoder)
    feed = partial(mlp.mix, config=config.mlp)
    return decoder.forward(config.decoder, weights, tokens, attend, feed)
