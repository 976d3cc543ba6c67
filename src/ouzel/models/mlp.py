"""The MLPs, the experts and the head, which architectures share."""

from ouzel.graph import Activation, Floats, Names, Tensor, Weights, ops

_LAYER = "model.layers.{}"
NAMES: Names = {
    "embedding": ("model.embed_tokens.weight", "token_embd.weight"),
    "output_norm": ("model.norm.weight", "output_norm.weight"),
    "output": ("lm_head.weight", "output.weight"),
    "attention_norm": (f"{_LAYER}.input_layernorm.weight", "blk.{}.attn_norm.weight"),
    "mlp_gate": (f"{_LAYER}.mlp.gate_proj.weight", "blk.{}.ffn_gate.weight"),
    "mlp_up": (f"{_LAYER}.mlp.up_proj.weight", "blk.{}.ffn_up.weight"),
    "mlp_down": (f"{_LAYER}.mlp.down_proj.weight", "blk.{}.ffn_down.weight"),
}


def expert_names(module: str, mlx_module: str) -> Names:
    """Experts are published in two stacks. MLX writes three, and transformers each by itself."""

    def apart(part: str) -> tuple[str, str]:
        return f"{module}.{{expert}}.{part}_proj.weight", f"{mlx_module}.{part}_proj.weight"

    return {
        "expert_gate_up": (f"{module}.gate_up_proj", "blk.{}.ffn_gate_up_exps.weight"),
        "expert_gate": (apart("gate"), "blk.{}.ffn_gate_exps.weight"),
        "expert_up": (apart("up"), "blk.{}.ffn_up_exps.weight"),
        "expert_down": ((f"{module}.down_proj", *apart("down")), "blk.{}.ffn_down_exps.weight"),
    }


def mlp(x: Tensor, weights: Weights, activation: Activation, role: str = "mlp") -> Tensor:
    gate = ops.matmul(x, weights[f"{role}_gate"])
    up = ops.matmul(x, weights[f"{role}_up"], gate.width)
    return ops.matmul(ops.gate(up, gate, activation), weights[f"{role}_down"], x.width)


def routed_experts(
    x: Tensor,
    scores: Tensor,
    weights: Weights,
    top_k: int,
    activation: Activation,
    expert_scales: Floats | None = None,
) -> Tensor:
    """Gated experts, weighted by the softmax of the best `top_k` scores [rows, experts]."""
    if "expert_gate" in weights:
        gate, up = (weights.stack(role, scores.width) for role in ("expert_gate", "expert_up"))
    else:
        gate, up = weights.stack("expert_gate_up", scores.width).halves()
    down = weights.stack("expert_down", scores.width)
    return ops.experts(x, ops.route(scores, top_k, expert_scales), gate, up, down, activation)


def output_head(x: Tensor, weights: Weights, *, is_tied: bool) -> Tensor:
    """A stored head wins, as in transformers; a tied one need not be stored."""
    role = "embedding" if is_tied and "output" not in weights else "output"
    return ops.matmul(x, weights[role], weights["embedding"].shape[0])
