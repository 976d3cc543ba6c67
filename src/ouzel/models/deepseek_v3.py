"""DeepSeek V3, Kimi K2 and GLM 4.7 Flash: latent attention, then experts chosen with a bias."""

from dataclasses import dataclass
from functools import partial

from ouzel.errors import ModelError
from ouzel.graph import Names, Tensor, Weights
from ouzel.models import decoder, latent, mlp, rope
from ouzel.models.settings import Settings

MODEL_TYPES = ("deepseek_v3", "kimi_k2", "glm4_moe_lite", "deepseek2")
NAMES: Names = {**decoder.NAMES, **latent.NAMES, **mlp.NAMES}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    latent: latent.Config
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    rope.require_whole(settings)
    leading = 1 if settings.model_type == "glm4_moe_lite" else 3
    return Config(
        decoder=decoder.read_config(settings),
        latent=latent.read_config(settings),
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    last = weights.layer(config.decoder.layer_count - 1)
    if "router" in last and "choice_biases" not in last:  # in GGUF, it has the same name as V3
        raise ModelError(
            f"{weights.checkpoint.name} routes as DeepSeek V2 does, which is not supported"
        )
    attend = partial(latent.mix, config=config.latent, rotation=config.latent.rope.rotation(tokens))
    feed = partial(mlp.mix, config=config.mlp)
    return decoder.forward(config.decoder, weights, tokens, attend, feed)
