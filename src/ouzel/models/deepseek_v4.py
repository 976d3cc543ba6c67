"""DeepSeek V4: compressed attention and clamped experts, joined by hyper-connections."""

from dataclasses import dataclass, replace
from functools import partial

from ouzel.graph import Gating, Names, Tensor, Weights, ops
from ouzel.models import compressed, decoder, hyper_connections, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("DeepSeek V4",)
MODEL_TYPES = ("deepseek_v4", "deepseek4")

_STREAM_PARTS = ("fn", "base", "scale")
_POOL_PARTS = {
    "value": ("wkv.weight", "kv"), "score": ("wgate.weight", "gate"),
    "bias": ("ape", "ape"), "norm": ("norm.weight", "norm"),
}  # fmt: skip
_EXPERT_PARTS = {"gate": ("w1", "gate"), "down": ("w2", "down"), "up": ("w3", "up")}
_IN_A_LAYER = {  # GGUF's names end in .weight
    "attention_norm": ("attn_norm.weight", "attn_norm"),
    "query_down": ("attn.wq_a.weight", "attn_q_a"),
    "query_norm": ("attn.q_norm.weight", "attn_q_a_norm"),
    "query_up": ("attn.wq_b.weight", "attn_q_b"),
    "entry": ("attn.wkv.weight", "attn_kv"),
    "sinks": ("attn.attn_sink", "attn_sinks"),
    "output_down": ("attn.wo_a.weight", "attn_output_a"),
    "output_up": ("attn.wo_b.weight", "attn_output_b"),
    "index_query": ("attn.indexer.wq_b.weight", "indexer.attn_q_b"),
    "index_weights": ("attn.indexer.weights_proj.weight", "indexer.proj"),
    "mlp_norm": ("ffn_norm.weight", "ffn_norm"),
    "router": ("ffn.gate.weight", "ffn_gate_inp"),
    "routes": ("ffn.gate.tid2eid", "ffn_gate_tid2eid"),
    **{f"{h}_{p}": (f"hc_{h}_{p}", f"hc_{h}_{p}") for h in ("attn", "ffn") for p in _STREAM_PARTS},
    **decoder.expand("pool_*", "attn.compressor.*", "attn_compressor_*", _POOL_PARTS),
    **decoder.expand("index_*", "attn.indexer.compressor.*", "indexer_compressor_*", _POOL_PARTS),
    **decoder.expand("shared_*", "ffn.shared_experts.*.weight", "ffn_*_shexp", _EXPERT_PARTS),
    **decoder.expand("expert_*", "ffn.experts.{expert}.*.weight", "ffn_*_exps", _EXPERT_PARTS),
}


def _in_a_layer(*names: str) -> tuple[str, ...]:
    """The release has DeepSeek's own names. transformers saves most of them under `model.`"""
    return tuple(f"{outer}layers.{{}}.{name}" for outer in ("", "model.") for name in names)


NAMES: Names = {
    **{role: (_in_a_layer(a), f"blk.{{}}.{b}.weight") for role, (a, b) in _IN_A_LAYER.items()},
    **{
        f"output_{p}": ((f"hc_head_{p}", f"model.hc_head.hc_{p}"), f"output_hc_{p}.weight")
        for p in _STREAM_PARTS
    },
    "entry_norm": (
        _in_a_layer("attn.kv_norm.weight", "attn.norm.weight"),
        "blk.{}.attn_kv_a_norm.weight",
    ),
    "choice_biases": (_in_a_layer("ffn.gate.bias"), "blk.{}.exp_probs_b.bias"),
    "image_biases": (_in_a_layer("ffn.gate.bias_vl"), "blk.{}.exp_probs_b_vl.bias"),
    "embedding": (("embed.weight", "model.embed_tokens.weight"), "token_embd.weight"),
    "output_norm": (("norm.weight", "model.norm.weight"), "output_norm.weight"),
    "lm_head": (("head.weight", "lm_head.weight"), "output.weight"),
}


@dataclass(frozen=True)
class Layer:
    routes_by_token: bool
    gating: Gating
    shared_gating: Gating


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    layers: tuple[Layer, ...]
    connections: hyper_connections.Config
    attention: compressed.Config
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    settings.choice("norm_topk_prob", "expert_weights_norm", True)
    settings.choice("n_shared_experts", "expert_shared_count", 1)
    settings.choice("n_group", "expert_group_count", 1, 0)
    frame = decoder.read_config(settings, has_windows=True)
    return Config(
        decoder=frame,
        layers=tuple(_read_layer(*layer) for layer in enumerate(settings.layers())),
        connections=hyper_connections.read_config(settings, frame.norm_epsilon),
        attention=compressed.read_config(settings),
        mlp=mlp.read_biased(settings, "sqrtsoftplus"),
    )


def _read_layer(index: int, layer: Settings) -> Layer:
    is_early = index < layer.integer("num_hash_layers", "hash_layer_count", 3, least=0)
    kinds = ("hash_moe", "moe") if is_early else ("moe", "hash_moe")
    gguf_keys = ("swiglu_clamp_exp", ("swiglu_clamp_shexp", "swiglu_clamp_exp"))
    limits = (layer.number("swiglu_limit", key) for key in gguf_keys)
    gatings = (Gating("silu", limit, limit) for limit in limits)
    return Layer(layer.choice("mlp_layer_types", None, *kinds) == "hash_moe", *gatings)


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    attention = compressed.Attention(config.attention, config.decoder, tokens)

    def connect(x: Tensor, layer: Weights, role: str, norm: str, part: decoder.Part) -> Tensor:
        def normed_part(x: Tensor) -> Tensor:
            return part(config.decoder.norm(x, layer, norm), layer)

        return hyper_connections.connect(x, layer, config.connections, role, normed_part)

    x = ops.join(*[ops.embed(tokens, weights["embedding"])] * config.connections.count)
    for layer in map(weights.layer, range(len(config.layers))):
        x = connect(x, layer, "attn", "attention_norm", attention.mix)
        x = connect(x, layer, "ffn", "mlp_norm", partial(_experts, config))
    x = hyper_connections.collapse(ops.output_rows(x), weights, config.connections, "output")
    return decoder.logits(config.decoder, weights, x)


def _experts(config: Config, x: Tensor, weights: Weights) -> Tensor:
    kind, experts = config.layers[weights.index], config.mlp
    weights.ignore("image_biases")
    if kind.routes_by_token:
        shape = (weights["embedding"].shape[0], experts.routing.top_k)
        table = weights.ids("routes", *shape, below=experts.count)
        experts = replace(experts, routing=replace(experts.routing, table=table))
        weights.ignore("choice_biases")
    return mlp.mix(x, weights, experts, kind.gating, kind.shared_gating)
