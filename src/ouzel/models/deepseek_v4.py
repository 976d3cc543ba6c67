"""DeepSeek V4: compressed attention and clamped experts, joined by hyper-connections."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ouzel.graph import Gating, Names, Tensor, Weights, ops
from ouzel.models import compressed, decoder, hyper_connections, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("DeepSeek V4",)
MODEL_TYPES = ("deepseek_v4", "deepseek4")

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
    **decoder.expand("pool_*", "attn.compressor.*", "attn_compressor_*", _POOL_PARTS),
    **decoder.expand("index_*", "attn.indexer.compressor.*", "indexer_compressor_*", _POOL_PARTS),
    **decoder.expand("shared_*", "ffn.shared_experts.*.weight", "ffn_*_shexp", _EXPERT_PARTS),
    **decoder.expand("expert_*", "ffn.experts.{expert}.*.weight", "ffn_*_exps", _EXPERT_PARTS),
}


def _in_a_layer(*names: str) -> tuple[str, ...]:
    """The release has DeepSeek's own names. transformers saves most of them under `model.`"""
    return tuple(f"{outer}layers.{{}}.{name}" for outer in ("", "model.") for name in names)


NAMES: Names = {
    **hyper_connections.NAMES,
    **{role: (_in_a_layer(a), f"blk.{{}}.{b}.weight") for role, (a, b) in _IN_A_LAYER.items()},
    **{
        f"output_{p}": ((f"hc_head_{p}", f"model.hc_head.hc_{p}"), f"output_hc_{p}.weight")
        for p in ("fn", "base", "scale")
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


def read_config(
    settings: Settings, read_compression: compressed.ReadCompression = compressed.read_compression
) -> Config:
    settings.choice("norm_topk_prob", "expert_weights_norm", True)
    settings.choice("n_shared_experts", "expert_shared_count", 1)
    settings.choice("n_group", "expert_group_count", 1, 0)
    return Config(
        decoder=decoder.read_config(settings, has_windows=True),
        layers=tuple(_read_layer(*layer) for layer in enumerate(settings.layers())),
        connections=hyper_connections.read_config(settings),
        attention=compressed.read_config(settings, read_compression),
        mlp=mlp.read_biased(settings, "sqrtsoftplus"),
    )


def _read_layer(index: int, layer: Settings) -> Layer:
    is_early = index < layer.integer("num_hash_layers", "hash_layer_count", 3, least=0)
    kinds = ("hash_moe", "moe") if is_early else ("moe", "hash_moe")
    return Layer(layer.choice("mlp_layer_types", None, *kinds) == "hash_moe", *read_clamps(layer))


def read_clamps(layer: Settings) -> list[Gating]:
    """The clamped activations of a layer's routed experts, and of its shared one."""
    gguf_keys = ("swiglu_clamp_exp", ("swiglu_clamp_shexp", "swiglu_clamp_exp"))
    limits = (layer.number("swiglu_limit", key) for key in gguf_keys)
    return [Gating("silu", limit, limit) for limit in limits]


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    attention = compressed.Attention(config.attention, config.decoder, tokens)
    streams = hyper_connections.MixedStreams(config.connections, config.decoder)
    x = streams.copied(ops.embed(tokens, weights["embedding"]))
    for layer in map(weights.layer, range(len(config.layers))):
        x = streams.layer(x, layer, attention.mix, partial(experts, config))
    x = streams.collapse(ops.output_rows(x), weights, "output")
    return decoder.logits(config.decoder, weights, x)


def experts(config: Config, x: Tensor, weights: Weights) -> Tensor:
    kind, routed = config.layers[weights.index], config.mlp
    weights.ignore("image_biases")
    if kind.routes_by_token:
        shape = (weights["embedding"].shape[0], routed.routing.top_k)
        table = weights.ids("routes", *shape, below=routed.count).astype(np.uint16)
        routed = replace(routed, routing=replace(routed.routing, table=table))
        weights.ignore("choice_biases")
    return mlp.mix(x, weights, routed, kind.gating, kind.shared_gating)
