"""A layer's feed-forward part: a dense MLP, or routed experts and perhaps a shared expert."""

from dataclasses import dataclass, replace

from ouzel.graph import Activation, Gating, Names, Routing, Scoring, Stack, Tensor, Weights, ops
from ouzel.graph.nodes import MAX_EXPERTS
from ouzel.models.settings import Key, Settings

TOP_K_KEYS = (("num_experts_per_tok", "num_experts_per_token"), "expert_used_count")

_PARTS = ("gate", "up", "down")
_UNGATED = {"up": "fc1", "down": "fc2"}  # MLX's names, where experts have no gate
_NUMBERED = {"gate": "w1", "up": "w3", "down": "w2"}
_GGUF_SCORINGS = {"sigmoid": 2, "sqrtsoftplus": 4}


def names(module: str, shared: str = "shared_experts") -> Names:
    """The tensors' names for a layer's MLP, router and experts, where all lie in one module."""
    return {
        **{f"mlp_{p}": (f"{module}.{p}_proj.weight", f"blk.{{}}.ffn_{p}.weight") for p in _PARTS},
        **{
            f"shared_{p}": (f"{module}.{shared}.{p}_proj.weight", f"blk.{{}}.ffn_{p}_shexp.weight")
            for p in _PARTS
        },
        **expert_names(f"{module}.experts", f"{module}.switch_mlp"),
        "router": (f"{module}.gate.weight", "blk.{}.ffn_gate_inp.weight"),
        "choice_biases": (
            (f"{module}.gate.e_score_correction_bias", f"{module}.gate.expert_bias"),
            "blk.{}.exp_probs_b.bias",
        ),
    }


def expert_names(module: str, mlx_module: str) -> Names:
    """Experts are published in stacks, or each by itself. MLX writes three stacks of its own."""
    return {
        "expert_gate_up": (f"{module}.gate_up_proj", "blk.{}.ffn_gate_up_exps.weight"),
        **{
            f"expert_{p}": (
                (
                    f"{module}.{{expert}}.{p}_proj.weight",
                    f"{mlx_module}.{p}_proj.weight",
                    f"{mlx_module}.{_UNGATED.get(p, p)}.weight",
                    f"{module}.{p}_proj",
                ),
                f"blk.{{}}.ffn_{p}_exps.weight",
            )
            for p in _PARTS
        },
    }


def numbered_names(module: str, choice_biases: str) -> Names:
    """Like `names`, for a release that calls the matrices w1, w3 and w2. MLX renames them."""
    usual = names(module)
    published = {"choice_biases": f"{module}.{choice_biases}"}
    for part, number in _NUMBERED.items():
        published[f"mlp_{part}"] = f"{module}.{number}.weight"
        published[f"expert_{part}"] = f"{module}.experts.{{expert}}.{number}.weight"
    numbered = dict(usual)
    for role, name in published.items():
        others, gguf_name = usual[role]
        numbered[role] = (name, *([others] if isinstance(others, str) else others)), gguf_name
    return numbered


NAMES = names("model.layers.{}.mlp")


@dataclass(frozen=True)
class Config:
    routing: Routing
    count: int  # of routed experts
    scale: float = 1  # of their weights
    dense_layers: frozenset[int] = frozenset()
    has_shared: bool = False


def read_softmax(settings: Settings, *, normalizes: bool) -> Config:
    """The config of Qwen3's softmax router. `normalizes` is the default of `norm_topk_prob`."""
    step = settings.integer("decoder_sparse_step", None, 1)
    listed = settings.get("mlp_only_layers", default=[])
    if not isinstance(listed, list):
        settings.refuse("mlp_only_layers", None, "a list of layers")
    normalizes = settings.flag("norm_topk_prob", "expert_weights_norm", normalizes)
    dense_layers = (i for i in range(len(settings.layers())) if (i + 1) % step or i in listed)
    routing = Routing(settings.integer(*TOP_K_KEYS), normalizes=normalizes)
    return Config(routing, read_count(settings), dense_layers=frozenset(dense_layers))


def read_biased(settings: Settings, scoring: Scoring = "sigmoid") -> Config:
    """The config of DeepSeek V3's router: a bias sways the choice, perhaps among a few groups."""
    for key in ("scoring_func", "score_function"):
        expected = _GGUF_SCORINGS[scoring] if settings.is_gguf else scoring
        settings.choice(key, "expert_gating_func", expected)
    settings.choice("topk_method", None, "noaux_tc")
    settings.choice("moe_layer_freq", None, 1)
    count, top_k = read_count(settings), settings.integer(*TOP_K_KEYS)

    group_keys = (("n_group", "num_expert_group"), "expert_group_count")
    groups = settings.integer(*group_keys, 1, least=0) or 1
    if groups > 1 and (count % groups or count < 2 * groups):
        settings.refuse(*group_keys, f"equal groups of at least two of the {count} experts")
    kept_keys = ("topk_group", "expert_group_used_count")
    kept_groups = settings.integer(*kept_keys, groups, least=int(groups > 1), most=groups) or 1
    if kept_groups < groups and kept_groups * count // groups < top_k:
        settings.refuse(*kept_keys, f"groups enough for {top_k} experts")

    norm_keys = (("norm_topk_prob", "moe_renormalize"), "expert_weights_norm")
    normalizes = settings.flag(*norm_keys, not settings.is_gguf)
    shared_keys = (("n_shared_experts", "num_shared_experts"), "expert_shared_count")
    return Config(
        Routing(top_k, scoring, normalizes, groups=groups, kept_groups=kept_groups),
        count,
        scale=settings.number(
            "routed_scaling_factor", "expert_weights_scale", 1 if settings.is_gguf else None
        ),
        has_shared=settings.integer(*shared_keys, 1, least=0) > 0,
    )


def read_unshared(settings: Settings) -> Config:
    """Like `read_biased`, but by default without a shared expert, and the weights sum to 1."""
    in_gguf = {"expert_shared_count": 0, "expert_weights_norm": True}
    in_json = {"n_shared_experts": 0, "routed_scaling_factor": 1}
    return read_biased(settings.with_defaults(in_gguf if settings.is_gguf else in_json))


def read_situ(settings: Settings, gate_key: str, up_key: str) -> Gating:
    """SiTU's soft caps, of the gate and of the up projection."""
    gate_cap = settings.number(gate_key, "activation.situ_beta")
    return Gating("situ", gate_cap, settings.number(up_key, "activation.situ_linear_beta"))


def with_dense_layers(config: Config, settings: Settings, leading: int) -> Config:
    """Mark the layers that have a dense MLP: by default, the first `leading` of them."""
    keys: tuple[Key, Key] = ("first_k_dense_replace", "leading_dense_block_count")
    leading = settings.integer(*keys, leading, least=0)

    def is_dense(index: int, layer: Settings) -> bool:
        kinds = ("dense", "sparse") if index < leading else ("sparse", "dense")
        return layer.choice("mlp_layer_types", None, *kinds) == "dense"

    dense_layers = (i for i, layer in enumerate(settings.layers()) if is_dense(i, layer))
    return replace(config, dense_layers=frozenset(dense_layers))


def mix(
    x: Tensor,
    weights: Weights,
    config: Config,
    by: Activation | Gating = "silu",
    shared_by: Activation | Gating = "silu",
) -> Tensor:
    if weights.index in config.dense_layers:
        return dense(x, weights, "silu")
    mixed = experts(x, route(x, weights, config), weights, config.count, by)
    return mixed + dense(x, weights, shared_by, "shared") if config.has_shared else mixed


def dense(x: Tensor, weights: Weights, by: Activation | Gating, role: str = "mlp") -> Tensor:
    """A gated MLP. With "relu", `up` is its own gate, which makes a squared ReLU."""
    gate = ops.matmul(x, weights[f"{role}_up" if by == "relu" else f"{role}_gate"])
    up = gate if by == "relu" else ops.matmul(x, weights[f"{role}_up"], gate.width)
    return ops.matmul(ops.gate(up, gate, by), weights[f"{role}_down"], x.width)


def route(x: Tensor, weights: Weights, config: Config) -> tuple[Tensor, Tensor]:
    routing = config.routing
    if routing.scoring != "softmax" and routing.table is None:
        routing = replace(routing, choice_biases=weights.vector("choice_biases", config.count))
    return ops.route(ops.matmul(x, weights["router"], config.count), routing, config.scale)


def experts(
    x: Tensor, routes: tuple[Tensor, Tensor], weights: Weights, count: int, by: Activation | Gating
) -> Tensor:
    gate: Stack | None
    if by == "relu":
        gate, up = None, weights.stack("expert_up", count)
        up.require_shape(weights.stack("expert_down", count).inputs, x.width)
    elif "expert_alternating" in weights:  # a row of gate, and then one of up
        gate, up = None, weights.stack("expert_alternating", count)
        up.require_shape(2 * weights.stack("expert_down", count).inputs, x.width)
    elif "expert_gate" in weights:
        gate, up = (weights.stack(role, count) for role in ("expert_gate", "expert_up"))
    else:
        gate, up = weights.stack("expert_gate_up", count).halves()
    return ops.experts(x, routes, gate, up, weights.stack("expert_down", count), by)


def read_count(settings: Settings) -> int:
    keys = (("n_routed_experts", "num_experts", "num_local_experts"), "expert_count")
    return settings.integer(*keys, most=MAX_EXPERTS)
