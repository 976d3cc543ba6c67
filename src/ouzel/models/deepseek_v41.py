"""DeepSeek V4.1: V4 with Engram, in which only a few layers compress or select, for the others.

A part reads the streams with the weights that the part before it computed.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import compressed, decoder, deepseek_v4, engram, hyper_connections
from ouzel.models.settings import Settings

KNOWN_AS = ("DeepSeek V4.1",)
MODEL_TYPES = ("deepseek_v41", "deepseek_v41_text", "deepseek41")

_RELEASED: Names = {
    **deepseek_v4.NAMES,
    **engram.NAMES,
    "index_key": (("layers.{}.attn.indexer.wk.weight",), "blk.{}.indexer.attn_k.weight"),
    "index_norm": (("layers.{}.attn.indexer.k_norm.weight",), "blk.{}.indexer.k_norm.weight"),
}
_IN_MLX_ATTENTION = {
    "query_down": "q_a_proj", "query_norm": "q_a_norm", "query_up": "q_b_proj",
    "entry": "kv_proj", "entry_norm": "kv_norm", "output_down": "o_a_proj", "output_up": "o_b_proj",
    "pool_value": "compressor.kv_proj", "pool_score": "compressor.gate_proj",
    "pool_norm": "compressor.kv_norm", "index_query": "indexer.q_b_proj",
    "index_weights": "indexer.weights_proj", "index_key": "indexer.k_proj",
    "index_norm": "indexer.k_norm",
}  # fmt: skip
_IN_MLX = {
    **{role: f"self_attn.{module}.weight" for role, module in _IN_MLX_ATTENTION.items()},
    **{f"{h}_{p}": f"{h}_hc.{p}" for h in ("attn", "ffn") for p in ("fn", "base", "scale")},
    **{f"shared_{p}": f"mlp.shared_experts.{p}_proj.weight" for p in ("gate", "up", "down")},
    **{f"expert_{p}": f"mlp.experts.switch_mlp.{p}_proj.weight" for p in ("gate", "up", "down")},
    "sinks": "self_attn.sinks", "attention_norm": "input_layernorm.weight",
    "mlp_norm": "post_attention_layernorm.weight", "router": "mlp.gate.weight",
    "choice_biases": "mlp.gate.e_score_correction_bias",
}  # fmt: skip
NAMES: Names = {
    **_RELEASED,
    **{
        role: ((*_RELEASED[role][0], f"{decoder.LAYER}.{name}"), _RELEASED[role][1])
        for role, name in _IN_MLX.items()
    },
}

_DRAFT_KEYS = """block_size markov_rank n_routed_experts noise_token_id num_experts_per_tok
    target_layer_ids"""  # of DSpark, the model that drafts for it


@dataclass(frozen=True)
class Candidates:
    """The blocks of compressed entries to which one layer limits itself and all later indexers."""

    layer: int
    count: int  # with the newest
    size: int


@dataclass(frozen=True)
class Config:
    base: deepseek_v4.Config
    compressing: tuple[int, ...]  # layers; the others attend to the latest one's entries
    selecting: tuple[int, ...]  # layers; the others take the latest selection
    candidates: Candidates | None
    engram: engram.Config | None


def read_config(settings: Settings) -> Config:
    for key in _DRAFT_KEYS.split():
        settings.get(f"dspark_{key}", f"dspark_{key}")
    settings.choice("gate_temp", None, 1)
    settings.choice(None, "expert_scoring_func", "sqrtsoftplus")
    settings.choice("num_hash_layers", "hash_layer_count", 0)
    settings.integer("num_experts_per_tok", "expert_used_count", least=2)  # one is not normalized
    unhashed = settings.with_defaults({"num_hash_layers": 0, "hash_layer_count": 0})
    base = deepseek_v4.read_config(unhashed, _read_compression)

    compressing_keys = (
        "kv_source_layer_ids",
        ("attention.kv_source_layers", "kv_source_layer_ids"),
    )
    selecting_keys = (
        "index_source_layer_ids",
        ("attention.indexer.source_layers", "index_source_layer_ids"),
    )
    compressing, selecting = (
        settings.layer_indices(*k) for k in (compressing_keys, selecting_keys)
    )
    strides, stored = [layer.stride for layer in base.attention.layers], 0
    for index, stride in enumerate(strides):
        stored = stride if index in compressing else stored
        if stride not in (0, stored) or (index in compressing and not stride):
            settings.refuse(*compressing_keys, "layers that compress, the first of each ratio too")
    if not set(compressing) <= set(selecting) or not all(strides[index] for index in selecting):
        settings.refuse(*selecting_keys, "layers that compress, with all that store their entries")
    candidates = _read_candidates(settings, base.attention, selecting)
    return Config(base, compressing, selecting, candidates, engram.read_config(settings))


def _read_compression(layer: Settings) -> tuple[int, bool]:
    ratio = layer.integer("compress_ratios", "attention.compress_ratios", least=0, most=2)
    return ratio, ratio > 0


def _read_candidates(
    settings: Settings, attention: compressed.Config, selecting: tuple[int, ...]
) -> Candidates | None:
    def keys(name: str, gguf_name: str) -> tuple[str, tuple[str, str]]:
        in_gguf = (f"attention.indexer.candidate_{gguf_name}", f"attention.candidate_{name}")
        return f"candidate_{name}", in_gguf

    layer_keys = keys("source_layer_id", "source_layer")
    count_keys, size_keys = keys("topk_blocks", "top_k_blocks"), keys("block_size", "block_size")
    if (layer := settings.integer(*layer_keys, -1, least=-1)) < 0:
        for unused in (count_keys, size_keys):
            settings.get(*unused)
        return None
    strides = {attention.layers[index].stride for index in selecting if index >= layer}
    if layer not in selecting or len(strides) > 1:
        settings.refuse(*layer_keys, "a layer that selects, with the ratio of all later ones")
    count = settings.integer(*count_keys, least=attention.selected + 1, most=nodes.MAX_SELECTED)
    return Candidates(layer, count, settings.integer(*size_keys, least=2, most=nodes.MAX_HEAD_SIZE))


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    base = config.base
    hashed = engram.hash_all(config.engram, weights, tokens) if config.engram else {}
    attention, feed = _Attention(config, tokens), partial(deepseek_v4.experts, base)
    streams = hyper_connections.LateStreams(base.connections, base.decoder)
    x = streams.copied(ops.embed(tokens, weights["embedding"]))
    for layer in map(weights.layer, range(len(base.layers))):
        if own := hashed.get(layer.index):
            x = engram.recall(x, own, layer, base.connections.count, base.decoder.norm_epsilon)
        x = streams.layer(x, layer, attention.mix, feed)
    return decoder.logits(base.decoder, weights, ops.output_rows(streams.read_late(x)))


class _Attention(compressed.Attention):
    """It remembers the latest compressed entries, the indexer's keys for them, and the picks."""

    norms_queries = False
    _entries: nodes.CacheLatent
    _keys: nodes.CacheLatent
    _selection: Tensor
    _candidates: nodes.IndexerTopK | None = None

    def __init__(self, config: Config, tokens: Tensor) -> None:
        super().__init__(config.base.attention, config.base.decoder, tokens)
        self._sharing = config

    def _compressed(
        self, x: Tensor, narrow: Tensor, weights: Weights, kind: compressed.Layer
    ) -> tuple[nodes.CacheLatent, Tensor]:
        if weights.index in self._sharing.compressing:
            self._store(x, weights, kind)
        if weights.index in self._sharing.selecting:
            scoring = (*self._index_queries(x, narrow, weights, kind), self._keys)
            if (limit := self._sharing.candidates) and weights.index == limit.layer:
                # They outnumber the picks, so they hold all that this layer would pick without.
                self._candidates = ops.select_candidates(*scoring, limit.count - 1, limit.size)
            self._selection = ops.indexer_top_k(*scoring, self._config.selected, self._candidates)
        return self._entries, self._selection

    def _store(self, x: Tensor, weights: Weights, kind: compressed.Layer) -> None:
        size, norm = self._config.size, self._norms.norm
        pooled = ops.matmul(x, weights["pool_value"], size)
        if kind.stride > 1:
            scores = ops.matmul(x, weights["pool_score"], size)
            pooled = ops.compress_kv(
                pooled, scores, np.zeros((kind.stride, size), np.float32), size
            )
        entries = norm(pooled, weights, "pool_norm")
        keys = ops.matmul(entries, weights["index_key"], self._config.index_size)
        self._entries = self._cache(entries, kind)
        self._keys = self._cache(norm(keys, weights, "index_norm"), kind)
