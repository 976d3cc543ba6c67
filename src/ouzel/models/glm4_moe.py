"""GLM 4.5 to 4.7: attention with RoPE on half of each head, then experts chosen with a bias."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("GLM 4.5 to 4.7",)
MODEL_TYPES = ("glm4_moe", "glm4moe")
NAMES: Names = {**decoder.NAMES, **attention.NAMES, **attention.BIAS_NAMES, **mlp.NAMES}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    has_norms: bool | None  # of queries and keys; None where the tensors decide
    rope: rope.Rope
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    rope.require_one_section(settings)
    heads = attention.read_heads(settings, biases=(False, True))
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        has_norms=None if settings.is_gguf else settings.flag("use_qk_norm", None, False),
        rope=rope.read(settings, rope.read_size(settings, heads.size, share=0.5)),
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading=1),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.rotation(tokens)
    norms = config.decoder if weights.has("query_norm", config.has_norms) else None
    attend = partial(attention.mix, heads=config.heads, rotation=rotation, norms=norms)
    feed = partial(mlp.mix, config=config.mlp)
    return decoder.forward(config.decoder, weights, tokens, attend, feed)
