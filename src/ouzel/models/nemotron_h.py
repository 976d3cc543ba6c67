"""Nemotron-H: each layer is one mixer: Mamba-2, attention without positions, experts or an MLP."""

from dataclasses import dataclass

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import attention, decoder, mamba, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("Nemotron 3",)
MODEL_TYPES = ("nemotron_h", "nemotron_h_moe")

_MIXER = f"{decoder.LAYER}.mixer"
NAMES: Names = {
    **decoder.NAMES,
    **attention.names(_MIXER),
    **mamba.names(_MIXER),
    **mlp.names(_MIXER),
    "embedding": ("model.embeddings.weight", "token_embd.weight"),
    "output_norm": ("model.norm_f.weight", "output_norm.weight"),
    "norm": (f"{decoder.LAYER}.norm.weight", "blk.{}.attn_norm.weight"),
    "narrowing": (f"{_MIXER}.fc1_latent_proj.weight", "blk.{}.ffn_latent_down.weight"),
    "widening": (f"{_MIXER}.fc2_latent_proj.weight", "blk.{}.ffn_latent_up.weight"),
}
_KINDS = {
    "M": "mamba", "linear_attention": "mamba", "*": "attention", "full_attention": "attention",
    "E": "moe", "-": "mlp",
}  # fmt: skip


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    kinds: tuple[str, ...]  # of the layers' mixers
    heads: dict[int, attention.Heads]  # by layer
    mamba: mamba.Config
    experts: mlp.Config | None
    expert_width: int  # of the experts' input and output, if x is projected for them; or else 0


def read_config(settings: Settings) -> Config:
    settings.choice("mlp_hidden_act", None, "relu2")
    layers = settings.layers()
    kinds = tuple(map(_read_kind, layers))
    epsilon_keys = ("attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon")
    return Config(
        decoder=decoder.read_config(settings, ("layer_norm_epsilon", epsilon_keys)),
        kinds=kinds,
        heads={i: attention.read_heads(layers[i]) for i, k in enumerate(kinds) if k == "attention"},
        mamba=mamba.read_config(settings),
        experts=mlp.read_biased(settings) if "moe" in kinds else None,
        expert_width=settings.integer("moe_latent_size", "moe_latent_size", 0, least=0),
    )


def _read_kind(layer: Settings) -> str:
    if not layer.is_gguf:
        keys = ("layers_block_type", "layer_types", "hybrid_override_pattern")
        kind = str(layer.choice(keys, None, *_KINDS, *_KINDS.values(), is_required=True))
        return _KINDS.get(kind, kind)
    if layer.get(None, "feed_forward_length"):
        return "moe" if layer.model_type.endswith("moe") else "mlp"
    return "attention" if layer.get(None, "attention.head_count_kv") else "mamba"


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    x = ops.embed(tokens, weights["embedding"])  # [rows, width]
    for layer in map(weights.layer, range(len(config.kinds))):
        x = x + _mix(config, layer, config.decoder.norm(x, layer, "norm"))
    return decoder.logits(config.decoder, weights, ops.output_rows(x))


def _mix(config: Config, weights: Weights, x: Tensor) -> Tensor:
    match config.kinds[weights.index], config.experts:
        case "mamba", _:
            return mamba.mix(x, weights, config.mamba, config.decoder.norm_epsilon)
        case "attention", _:
            return attention.mix(x, weights, config.heads[weights.index], rotation=None)
        case "moe", mlp.Config() as experts:
            routes, width = mlp.route(x, weights, experts), config.expert_width
            narrow = ops.matmul(x, weights["narrowing"], width) if width else x
            shared = mlp.dense(x, weights, "relu", "shared")
            mixed = mlp.experts(narrow, routes, weights, experts.count, "relu")
            return (ops.matmul(mixed, weights["widening"], x.width) if width else mixed) + shared
    return mlp.dense(x, weights, "relu")
