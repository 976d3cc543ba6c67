"""Qwen3.8-Flash-Next: Qwen3.5's layers over several gated residual streams.

Attention sees only the blocks that an indexer selects, and one layer takes in embeddings of the
last few tokens' n-grams, from a table that stays on the disk.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ouzel import elementary
from ouzel.errors import ModelError
from ouzel.formats.planes import FP8
from ouzel.graph import Names, NgramHash, Tensor, Weights, nodes, ops
from ouzel.models import attention, decoder, delta, hyper_connections, mlp, qwen3_5, rope
from ouzel.models.settings import Settings

MODEL_TYPES = ("qwen4_exp", "qwen4_exp_text", "qwen4exp")
KNOWN_AS = ("Qwen3.8-Flash-Next",)

_INDEXER, _PLE = f"{decoder.LAYER}.self_attn.indexer", f"{decoder.LAYER}.ple"
_TABLE = f"{_PLE}.ple_embedding.ngram_embedding"
_SHARDS = tuple(f"{_TABLE}.{name}weight" for name in ("shard_{expert}.", "shards.{expert}.", ""))
_NGRAM_PARTS = {
    "key": ("key_proj", "key"), "value": ("value_proj", "value"), "taps": ("conv1d", "conv1d"),
    **{f"{part}_norm": (f"norm_{part}", f"norm_{part}") for part in ("key", "query", "conv")},
}  # fmt: skip
# Safetensors hold these as tensors, and GGUF as keys.
_HASH_KEYS = {
    "multipliers": ("layer_multipliers", "ple.layer_multipliers"),
    "starts": ("ngram_heads_offsets", "ple.head_offsets"),
    "counts": ("ngram_heads_vocab_sizes", "ple.head_vocab_sizes"),
}
_gated = hyper_connections.gated_names
NAMES: Names = {
    **qwen3_5.NAMES,
    **_gated("attention_mix", f"{decoder.LAYER}.attn_hyper_connection", "blk.{}.hc_attn"),
    **_gated("mlp_mix", f"{decoder.LAYER}.mlp_hyper_connection", "blk.{}.hc_ffn"),
    **_gated("output_mix", "model.hyper_connection_mixer", "output_hc"),
    **_gated("mtp_mix", "mtp.hyper_connection_mixer", "blk.{}.nextn.hc_head"),
    "mtp_token_input": ("mtp.fc_embedding.weight", ()),
    "mtp_row_input": ("mtp.fc_hidden.weight", ()),
    "index_query_key": (f"{_INDEXER}.index_qk_proj.weight", ()),
    "index_query": ((), "blk.{}.indexer.q_proj.weight"),
    "index_key": ((), "blk.{}.indexer.k_proj.weight"),
    "index_query_norm": (f"{_INDEXER}.q_layernorm.weight", "blk.{}.indexer.q_norm.weight"),
    "index_key_norm": (f"{_INDEXER}.k_layernorm.weight", "blk.{}.indexer.k_norm.weight"),
    "ngram_table": (_SHARDS, "per_layer_token_embd.weight"),
    "ngram_scale": (f"{_TABLE}.weight_scale", "per_layer_token_embd.scale"),
    **decoder.expand("ngram_*", f"{_PLE}.*.weight", "blk.{}.ple_*.weight", _NGRAM_PARTS),
    **{f"ngram_{k}": (f"{_PLE}.ple_embedding.{name}", ()) for k, (name, _) in _HASH_KEYS.items()},
}

_LEAST_MATCH = 1e-6
_RELEASED_BLOCK_SIZE = 4
# The tensors say what these do.
_IMPLIED = (
    "ngram_vocab_size_base", "make_ngram_vocab_size_divisible_by", "split_ngram_parts", "seed",
    "number_of_conv_states", "mtp", "ple_embedding_dtype",
)  # fmt: skip


@dataclass(frozen=True)
class Indexer:
    heads: int
    size: int
    block_size: int  # in positions
    selected: int  # blocks


@dataclass(frozen=True)
class Ngrams:
    layer: int  # before which they enter
    longest: int  # in tokens
    heads: int  # of all lengths together
    size: int  # of a head's row
    taps: int
    boundary: int
    constants: dict[str, tuple[int, ...]]  # of the hash, if the config has them

    def constant_count(self, name: str) -> int:
        return self.longest if name == "multipliers" else self.heads


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    is_recurrent: tuple[bool, ...]  # for each layer
    delta: delta.Config
    heads: attention.Heads
    rope: rope.Rope
    indexer: Indexer
    experts: mlp.Config
    streams: hyper_connections.Gated
    ngrams: Ngrams | None


def read_config(settings: Settings) -> Config:
    for key in _IMPLIED:
        settings.get(key)
    gates = ("sigmoid",) if settings.is_gguf else ("silu", "sigmoid")  # no key of GGUF says it
    gate = settings.choice("output_gate_type", None, *gates)
    heads, layers = attention.read_heads(settings), settings.layers()
    rotary = rope.read_interleaved(settings, rope.read_size(settings, heads.size, share=1))
    is_recurrent = tuple(
        layer.get("layer_types") != "indexed_attention"
        and delta.is_recurrent(index, layer, "full_attention_interval", 4)
        for index, layer in enumerate(layers)
    )
    if all(is_recurrent):
        settings.refuse("layer_types", "block_count", "a model with a layer of attention")
    attending = [layer for layer, flag in zip(layers, is_recurrent, strict=True) if not flag]
    return Config(
        decoder=decoder.read_config(settings),
        is_recurrent=is_recurrent,
        delta=replace(
            delta.read_config(settings),
            is_reordered=settings.is_gguf,
            gate="sigmoid" if gate == "sigmoid" else "silu",
        ),
        heads=heads,
        rope=rotary,
        indexer=_read_indexer(settings, attending, rotary.size),
        experts=mlp.read_softmax(settings, normalizes=True),
        streams=hyper_connections.read_gated(settings),
        ngrams=_read_ngrams(settings, len(layers)),
    )


def _read_indexer(settings: Settings, layers: list[Settings], rope_size: int) -> Indexer:
    settings.choice("indexer_kv_heads", None, 1)
    block_keys = ("indexer_compress_ratio", "attention.compress_ratios")
    stated = layers[0].integer(*block_keys, least=int(not settings.is_gguf))
    for layer in layers:
        layer.choice(*block_keys, stated)
    # llama.cpp's converter writes zeros where transformers has renamed the layers' types.
    block_size = stated or _RELEASED_BLOCK_SIZE
    budget_keys = ("indexer_budget", "attention.indexer.top_k")
    selected, rest = divmod(settings.integer(*budget_keys, most=nodes.MAX_SELECTED), block_size)
    if rest:
        settings.refuse(*budget_keys, f"whole blocks of {block_size} positions")
    size_keys = ("indexer_head_dim", "attention.indexer.key_length")
    return Indexer(
        heads=settings.integer("indexer_n_heads", "attention.indexer.head_count"),
        size=settings.integer(*size_keys, least=rope_size, most=nodes.MAX_HEAD_SIZE),
        block_size=block_size,
        selected=selected,
    )


def _read_ngrams(settings: Settings, layer_count: int) -> Ngrams | None:
    longest = settings.integer("ngram_size", "ple.ngram_size", 3, least=2, most=nodes.MAX_NGRAM)
    heads = (longest - 1) * settings.integer("heads_per_ngram", "ple.heads_per_ngram", 8, most=256)
    most_taps = (nodes.MAX_TAPS - 1) // longest + 1
    taps = settings.integer("ple_conv_kernel_size", "ple.conv_kernel", 4, most=most_taps)
    width_keys = (("ple_embed_dim", "hidden_size"), "embedding_length_per_layer_input")
    layer_keys, first = ("ple_layer_ids", "ple.layers"), int(not settings.is_gguf)
    settings.get(*width_keys)
    if not (listed := settings.get(*layer_keys)):
        return None
    if listed not in ([first + index] for index in range(layer_count)):
        settings.refuse(*layer_keys, "a list with one of the model's layers")
    size, rest = divmod(settings.integer(*width_keys), 1 if settings.is_gguf else heads)
    if rest or size > nodes.MAX_HEAD_SIZE:
        settings.refuse(*width_keys, f"{heads} heads of up to {nodes.MAX_HEAD_SIZE} values")
    boundary_keys = ("eos_token_id", "ple.eos_token_id")
    boundary = settings.layers()[0].integer(*boundary_keys, least=0)  # the first, if it is a list

    ngrams = Ngrams(int(listed[0]) - first, longest, heads, size, taps, boundary, {})
    for name, (_, key) in _HASH_KEYS.items() if settings.is_gguf else ():
        ngrams.constants[name] = settings.integers(None, key, ngrams.constant_count(name))
    return ngrams


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    model = _Model(config, weights, tokens)
    return model.logits(model.layers()[1], weights, "output_mix")


def mtp_forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """`forward`, with the same logits, which also fills the MTP head's KV cache."""
    model = _Model(config, weights, tokens)
    embedded, x = model.layers()
    model.mtp_head(embedded, ops.token_shift(x))  # only for what it caches
    return model.logits(x, weights, "output_mix")


def mtp_draft(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """The MTP head alone, as in `mtp.draft`. Its hidden state is all the streams."""
    model, embedded = _Model(config, weights, tokens), ops.embed(tokens, weights["embedding"])
    x = model.mtp_head(embedded, ops.token_shift(model.copied(embedded)))
    ops.token_shift(x)  # saves the streams for the next token of the draft
    return model.logits(x, weights.layer(config.decoder.layer_count), "mtp_mix")


class _Model:
    def __init__(self, config: Config, weights: Weights, tokens: Tensor) -> None:
        self._config, self._weights, self._tokens = config, weights, tokens
        self._frame = replace(config.decoder, norm_offset=_norm_offset(config, weights))
        self._streams = hyper_connections.GatedStreams(config.streams, self._frame)
        self._rotation = config.rope.rotation(tokens)
        self._block_rotation = config.rope.rotation(tokens, stride=config.indexer.block_size)

    def copied(self, x: Tensor) -> Tensor:
        """x in every stream."""
        return ops.join(*[x] * self._config.streams.count)

    def layers(self) -> tuple[Tensor, Tensor]:
        """The tokens' embeddings, and the streams after the last layer."""
        ngrams, weights = self._config.ngrams, self._weights
        hashed = ngrams and _hash(ngrams, weights.layer(ngrams.layer), self._tokens)
        embedded = ops.embed(self._tokens, weights["embedding"])
        x = self.copied(embedded)  # [rows, streams * width]
        for index, is_recurrent in enumerate(self._config.is_recurrent):
            if ngrams and hashed and index == ngrams.layer:
                x = x + self._recall(x, hashed, weights.layer(index), ngrams)
            x = self._layer(x, weights.layer(index), is_recurrent)
        return embedded, x

    def logits(self, x: Tensor, weights: Weights, role: str) -> Tensor:
        mixed = self._streams.collapse(ops.output_rows(x), weights, role)
        return decoder.lm_head(mixed, weights, is_tied=self._frame.is_tied)

    def mtp_head(self, embedded: Tensor, previous: Tensor) -> Tensor:
        own, count = self._weights.layer(self._frame.layer_count), self._config.streams.count
        token = self._frame.norm(embedded, own, "mtp_token_norm")
        streams = self._streams.norm(previous, own, "mtp_row_norm")
        if "mtp_row_input" in own:
            x = ops.head_matmul(streams, [own["mtp_row_input"]] * count)
            x = x + self.copied(ops.matmul(token, own["mtp_token_input"], token.width))
        else:  # GGUF has the two matrices side by side
            both = ops.join(self.copied(token), streams, heads=count)
            x = ops.head_matmul(both, [own["mtp_input"]] * count)
        return self._layer(x, own, is_recurrent=False)

    def _layer(self, x: Tensor, weights: Weights, is_recurrent: bool) -> Tensor:
        recur = partial(delta.mix, config=self._config.delta, norm_epsilon=self._frame.norm_epsilon)
        mix: decoder.Part = recur if is_recurrent else self._attend
        x = self._streams.connect(x, weights, "attention_mix", mix)
        feed = partial(qwen3_5.feed_forward, self._config.experts)
        return self._streams.connect(x, weights, "mlp_mix", feed)

    def _attend(self, x: Tensor, weights: Weights) -> Tensor:
        size = self._config.heads.size
        queries, keys, values = attention.project(x, weights, self._config.heads, gated=True)
        queries, gates = ops.split(queries, size, size)
        queries, keys = (
            ops.rope(self._frame.norm(part, weights, role, size), self._rotation, size)
            for part, role in ((queries, "query_norm"), (keys, "key_norm"))
        )
        scale, blocks = elementary.inverse_root(size), self._select(x, weights)
        attended = ops.attend(queries, keys, values, size, scale, blocks=blocks)
        return ops.matmul(
            ops.gate(attended, gates, "sigmoid"), weights["attention_output"], x.width
        )

    def _select(self, x: Tensor, weights: Weights) -> nodes.IndexerTopK:
        """A block's key is the mean of its rows' keys, normed, and turned as its first row is."""
        indexer, norm = self._config.indexer, self._frame.norm
        size, widths = indexer.size, {"index_query": indexer.heads * indexer.size}
        matrices = weights.parts("index_query_key", x.width, **widths, index_key=size)
        queries, keys = (ops.matmul(x, matrix) for matrix in matrices)
        queries = ops.rope(norm(queries, weights, "index_query_norm", size), self._rotation, size)
        alike = np.zeros((indexer.block_size, size), np.float32)  # equal scores give a plain mean
        means = ops.compress_kv(keys, keys * 0, alike, size)
        keys = ops.rope(norm(means, weights, "index_key_norm"), self._block_rotation, size)
        cached = ops.cache_latent(keys, stride=indexer.block_size)
        return ops.select_blocks(queries, cached, indexer.selected)

    def _recall(
        self, x: Tensor, hashed: nodes.HashNgrams, weights: Weights, ngrams: Ngrams
    ) -> Tensor:
        """What the n-grams add to each stream: one value, by how well the stream matches a key."""
        norm, count = self._streams.norm, self._config.streams.count
        rows = ops.embed_ngrams(hashed)
        # A table in FP8 is read with its scale. One that was converted from FP8 may have kept it.
        if "ngram_scale" in weights and hashed.table[0].type != FP8:
            rows = rows * weights.floats("ngram_scale", 1).item()
        keys = norm(ops.matmul(rows, weights["ngram_key"], x.width), weights, "ngram_key_norm")
        value = ops.matmul(rows, weights["ngram_value"], x.width // count)
        matches = ops.match_streams(norm(x, weights, "ngram_query_norm"), keys, count, _LEAST_MATCH)
        gated = ops.hyper_connection(value, ops.sigmoid(matches), streams=1)
        normed = norm(gated, weights, "ngram_conv_norm")
        taps = weights.floats("ngram_taps", x.width, ngrams.taps)
        return gated + ops.causal_conv1d(normed, taps, dilation=ngrams.longest)


def _hash(ngrams: Ngrams, weights: Weights, tokens: Tensor) -> nodes.HashNgrams:
    def constants(name: str) -> tuple[int, ...]:
        count = ngrams.constant_count(name)
        values = ngrams.constants.get(name) or weights.integers(f"ngram_{name}", count)
        if values and min(values) < 0:
            raise ModelError(
                f"{weights.checkpoint.name} has a negative number among the {name} of its "
                "n-grams; download it again"
            )
        return values or (1,) * count  # any will do for a model that is not downloaded

    multipliers, starts, counts = map(constants, _HASH_KEYS)
    by = NgramHash(multipliers, starts, counts, ngrams.boundary)
    return ops.hash_ngrams(tokens, weights.shards("ngram_table", "ngram_scale", ngrams.size), by)


def _norm_offset(config: Config, weights: Weights) -> int:
    """1 if norms scale by 1 + w. GGUF has added the 1, and so have some conversions to MLX.

    Those are known by their conv1d's shape, and nothing but their values tells them apart. As
    trained, the indexer's queries are scaled by about 0.96.
    """
    if weights.checkpoint.format == "gguf":
        return 0
    layers = [weights.layer(index) for index in range(config.decoder.layer_count)]
    taps = (layer["delta_taps"] for layer in layers if config.is_recurrent[layer.index])
    if all(stored.shape[1:] == (1, config.delta.taps) for stored in taps):
        return 1
    attending = layers[config.is_recurrent.index(False)]
    return int(attending.vector("index_query_norm", config.indexer.size).mean() < 0.5)
