"""MiniMax M2 to M2.7: attention whose norms span all heads, then experts chosen with a bias."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("MiniMax M2 to M2.7",)
MODEL_TYPES = ("minimax_m2", "minimax-m2", "minimax")
NAMES: Names = {
    **decoder.NAMES,
    **attention.NAMES,
    **mlp.numbered_names(f"{decoder.LAYER}.block_sparse_moe", "e_score_correction_bias"),
}
# The releases hold no multi-token head, no dense MLP and no shared expert for these to describe.
_IDLE_KEYS = ("use_mtp", "num_mtp_modules", "mlp_intermediate_size", "shared_moe_mode")


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    rope: rope.Rope
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    # "minimax" is M2 to mlx-lm. To transformers it is M1, which has linear attention and no norms.
    settings.choice("use_qk_norm", None, True, is_required=settings.model_type == "minimax")
    settings.choice("qk_norm_type", None, "per_layer")
    settings.choice("use_routing_bias", None, True)
    settings.forbid("shared_intermediate_size")
    settings.get(_IDLE_KEYS)
    for part in ("full_attention", "linear_attention", "mlp"):
        settings.choice(f"layernorm_{part}_beta", None, 1)
    for layer in settings.layers():
        layer.choice("attn_type_list", None, 1)

    heads = attention.read_heads(settings)
    share = settings.integer("rotary_dim", None, heads.size) / heads.size
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        rope=rope.read(settings, rope.read_size(settings, heads.size, share)),
        mlp=mlp.read_unshared(settings),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    attend = partial(
        attention.mix,
        heads=config.heads,
        rotation=config.rope.rotation(tokens),
        norms=config.decoder,
        norms_span_heads=True,
    )
    feed = partial(mlp.mix, config=config.mlp)
    return decoder.forward(config.decoder, weights, tokens, attend, feed)
