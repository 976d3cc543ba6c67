"""DeepSeek V3, Kimi K2 and GLM 4.7 Flash: latent attention, then experts chosen with a bias."""

from dataclasses import dataclass
from functools import partial

from ouzel.errors import ModelError
from ouzel.graph import Names, Tensor, Weights
from ouzel.models import decoder, latent, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("DeepSeek V3 and R1", "Kimi K2 and K2.5", "GLM 4.7 Flash")
MODEL_TYPES = ("deepseek_v3", "kimi_k2", "glm4_moe_lite", "deepseek2")
NAMES: Names = {**decoder.NAMES, **latent.NAMES, **mlp.NAMES}

# What the first GGUF files of V3, R1 and K2 leave out, by their numbers of layers and experts.
_LEFT_OUT = {
    (61, 256): {"expert_group_count": 8, "expert_group_used_count": 4},
    (61, 384): {"rope.scaling.yarn_beta_fast": 1},
}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    latent: latent.Config
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    if settings.is_gguf:
        shape = (len(settings.layers()), settings.integer(None, "expert_count"))
        settings = settings.with_defaults(_LEFT_OUT.get(shape, {}))
    elif settings.model_type == "deepseek_v3":
        settings = settings.with_defaults({"n_group": 8, "topk_group": 4})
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
