"""Kimi K3: Kimi Delta Attention and latent attention, attention residuals, and narrow experts."""

from dataclasses import dataclass

from ouzel.graph import Floats, Gating, Names, Tensor, Weights, ops
from ouzel.models import decoder, kimi_delta, latent, mlp, residuals
from ouzel.models.settings import Settings

KNOWN_AS = ("Kimi K3",)
MODEL_TYPES = ("kimi_k3", "kimi_linear", "kimi-k3")  # the second is that of its `text_config`

# The experts' module as it is published, and as MLX names it.
_MODULES = (f"{decoder.LAYER}.block_sparse_moe", f"{decoder.LAYER}.mlp")
_AROUND_EXPERTS = {
    "router": ("gate", "gate_inp"),
    "narrowing": ("routed_expert_down_proj", "routed_down"),
    "narrow_norm": ("routed_expert_norm", "routed_norm"),
    "widening": ("routed_expert_up_proj", "routed_up"),
    **{f"shared_{p}": (f"shared_experts.{p}_proj", f"{p}_shexp") for p in ("gate", "up", "down")},
}
_QUERIES = {
    "attention": (f"{decoder.LAYER}.self_attention_res", "blk.{}.attn_res_score.weight"),
    "mlp": (f"{decoder.LAYER}.mlp_res", "blk.{}.ffn_res_score.weight"),
    "output": ("model.output_attn_res", "output_res_score.weight"),
}
NAMES: Names = {
    **decoder.NAMES,
    **latent.NAMES,
    **kimi_delta.NAMES,
    **mlp.NAMES,
    **{
        f"expert_{part}": (
            (
                f"{_MODULES[0]}.experts.{{expert}}.{number}.weight",
                f"{_MODULES[1]}.switch_mlp.{part}_proj.weight",
            ),
            f"blk.{{}}.ffn_{part}_exps.weight",
        )
        for part, number in {"gate": "w1", "up": "w3", "down": "w2"}.items()
    },
    **{
        role: (tuple(f"{m}.{name}.weight" for m in _MODULES), f"blk.{{}}.ffn_{gguf_name}.weight")
        for role, (name, gguf_name) in _AROUND_EXPERTS.items()
    },
    "choice_biases": (
        (f"{_MODULES[0]}.gate.e_score_correction_bias", f"{_MODULES[1]}.e_score_correction_bias"),
        "blk.{}.exp_probs_b.bias",
    ),
    # GGUF holds each query times its norm's weight.
    **{f"{r}_query": (f"{name}_proj.weight", fused) for r, (name, fused) in _QUERIES.items()},
    **{f"{r}_query_norm": (f"{name}_norm.weight", ()) for r, (name, _) in _QUERIES.items()},
}
_FIXED_OPTIONS = {
    "mla_use_nope": True, "mla_use_output_gate": True, "latent_moe_use_norm": True,
    "moe_router_activation_func": "sigmoid", "use_grouped_topk": True,
}  # fmt: skip
_LATENT_EPSILON = 1e-6  # as in DeepSeek's and in mlx-lm, whatever the other norms have


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    latent_layers: frozenset[int]  # the others have Kimi Delta Attention
    block_size: int
    latent: latent.Config
    delta: kimi_delta.Config
    mlp: mlp.Config
    expert_width: int  # of the experts' input and output
    gating: Gating


def read_config(settings: Settings) -> Config:
    frame = decoder.read_config(settings, activation="situ")
    for key, value in _FIXED_OPTIONS.items():
        settings.choice(key, None, value)
    settings.get("linear_attn_config.use_full_rank_gate")  # the tensors say it too
    return Config(
        decoder=frame,
        latent_layers=_read_latent_layers(settings),
        block_size=residuals.read_block_size(settings, "attn_res_block_size", frame.layer_count),
        latent=latent.read_without_rope(settings, _LATENT_EPSILON, is_gated=True),
        delta=kimi_delta.read_config(settings),
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading=0),
        expert_width=settings.integer("routed_expert_hidden_size", "expert_latent_length"),
        gating=mlp.read_situ(settings, "activation_situ_beta", "activation_situ_linear_beta"),
    )


def _read_latent_layers(settings: Settings) -> frozenset[int]:
    layers = settings.layers()
    if settings.is_gguf:
        return frozenset(
            i for i, at in enumerate(layers) if at.get(None, "attention.head_count_kv")
        )
    numbers = range(1, len(layers) + 1)  # both lists count from 1
    keys = ("linear_attn_config.full_attn_layers", "linear_attn_config.kda_layers")
    full, linear = map(settings.get, keys)
    are_lists = isinstance(full, list) and isinstance(linear, list)
    if not are_lists or any((number in full) == (number in linear) for number in numbers):
        settings.refuse(keys[0], None, "a list of the layers that kda_layers leaves out")
    return frozenset(number - 1 for number in numbers if number in full)


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    frame, x = config.decoder, ops.embed(tokens, weights["embedding"])
    stream = residuals.Stream((x,), frame.norm_epsilon, norms_values=False)
    for layer in map(weights.layer, range(frame.layer_count)):
        x = frame.norm(stream.read(_query(layer, "attention", x.width)), layer, "attention_norm")
        starts_block = layer.index % config.block_size == 0
        stream = stream.plus(_attend(config, layer, x), starts_block=starts_block)
        x = frame.norm(stream.read(_query(layer, "mlp", x.width)), layer, "mlp_norm")
        stream = stream.plus(_feed(config, layer, x))
    x = stream.read(_query(weights, "output", x.width))
    return decoder.logits(frame, weights, ops.output_rows(x))


def _query(weights: Weights, role: str, width: int) -> Floats:
    query = weights.floats(f"{role}_query", width)
    if weights.checkpoint.format == "gguf":
        return query
    return query * weights.vector(f"{role}_query_norm", width)


def _attend(config: Config, weights: Weights, x: Tensor) -> Tensor:
    if weights.index in config.latent_layers:
        return latent.mix(x, weights, config.latent)
    mixed = kimi_delta.attend(x, weights, config.delta, config.decoder.norm_epsilon)
    return ops.matmul(mixed, weights["attention_output"], x.width)


def _feed(config: Config, weights: Weights, x: Tensor) -> Tensor:
    """The router and the shared expert read all of x, and the other experts a narrow projection."""
    if weights.index in config.mlp.dense_layers:
        return mlp.dense(x, weights, config.gating)
    routes = mlp.route(x, weights, config.mlp)
    narrow = ops.matmul(x, weights["narrowing"], config.expert_width)
    shared = mlp.dense(x, weights, config.gating, "shared") if config.mlp.has_shared else None
    mixed = mlp.experts(narrow, routes, weights, config.mlp.count, config.gating)
    mixed = config.decoder.norm(mixed, weights, "narrow_norm")
    widened = ops.matmul(mixed, weights["widening"], x.width)
    return widened + shared if shared else widened
