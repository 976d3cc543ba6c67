"""Inkling 2: attention biased by distance, short convolutions, attention residuals and experts.

Mini runs its middle layers several times. Each pass starts from the same stream and has its own KV
cache, and gates let in messages from the pass before.
"""

from dataclasses import dataclass, replace

import numpy as np

from ouzel import elementary
from ouzel.graph import Floats, Gating, Names, Routing, Tensor, Weights, nodes, ops, require_shape
from ouzel.models import attention, decoder, mlp, residuals
from ouzel.models.residuals import Stream
from ouzel.models.settings import Settings

KNOWN_AS = ("Inkling 2",)
MODEL_TYPES = ("inkling2_loop", "inkling2_loop_text", "inkling2", "inkling2_text")

_INPUTS = ("query", "key", "value", "mlp")  # of a layer, in the order of their messages
_IN_LAYER = {
    "attention_norm": ("attn_norm.weight", "attn_norm"),
    "query_input_norm": ("q_input_norm.weight", "attn_q_inp_norm"),
    "key_input_norm": ("k_input_norm.weight", "attn_k_inp_norm"),
    "value_input_norm": ("v_input_norm.weight", "attn_v_inp_norm"),
    "query": ("attn.wq_du.weight", "attn_q"),
    "key": ("attn.wk_dv.weight", "attn_k"),
    "value": ("attn.wv_dv.weight", "attn_v"),
    "query_factors": ("attn.q_l2_clip.scale", "attn_q_clip"),
    "key_taps": ("attn.k_sconv.weight", "attn_k_conv"),
    "value_taps": ("attn.v_sconv.weight", "attn_v_conv"),
    "key_tap_offsets": ("attn.k_sconv.weight_proj", "attn_k_conv_proj"),
    "value_tap_offsets": ("attn.v_sconv.weight_proj", "attn_v_conv_proj"),
    "profiles": ("attn.rel_logits_proj.proj", "attn_rel_bias"),
    "profile_weights": ("attn.wr_du.weight", "attn_rel"),
    "profile_factors": ("attn.rel_l2_clip.scale", "attn_rel_clip"),
    "sinks": ("attn.attn_sink_proj.weight", "attn_sink_proj"),
    "attention_gate": ("attn.gate_attn.weight", "attn_gate"),
    "attention_output": ("attn.wo_ud.weight", "attn_output"),
    "attention_taps": ("attn_sconv.weight", "attn_post_conv"),
    "mlp_norm": ("mlp_norm.weight", "ffn_norm"),
    "router": ("mlp.gate.weight", "ffn_gate_inp"),
    "expert_down": ("mlp.experts.w2_weight", "ffn_down_exps"),
    "mlp_taps": ("mlp_sconv.weight", "ffn_post_conv"),
}
# A gate as it is published and in Unsloth's files, and as llama.cpp's converter names it.
_GATES = {"query": ("attn", "q"), "key": ("k", "k"), "value": ("v", "v"), "mlp": ("mlp", "ffn")}
_UNPREFIXED: Names = {
    "embedding": ("embed.weight", "token_embd.weight"),
    "embedding_norm": ("embed_norm.weight", "token_embd_norm.weight"),
    "output_query": ("attn_res.output_query", "output_res_query.weight"),
    "output_norm": ("norm.weight", "output_norm.weight"),
    "lm_head": ("unembed.weight", "output.weight"),
    **decoder.expand("*", "layers.{}.*", "blk.{}.*.weight", _IN_LAYER),
    "query_key_value": ((), "blk.{}.attn_qkv.weight"),
    "key_taps_by_age": ("layers.{}.attn.k_sconv.static_w", ()),
    "value_taps_by_age": ("layers.{}.attn.v_sconv.static_w", ()),
    "attention_queries": ("attn_res.attn_queries.{}", "blk.{}.attn_res_query.weight"),
    "mlp_query": ("attn_res.mlp_queries.{}", "blk.{}.ffn_res_query.weight"),
    "choice_biases": ("layers.{}.mlp.gate.bias", "blk.{}.exp_probs_b.bias"),
    "expert_alternating": ("layers.{}.mlp.experts.w13_weight", ()),
    "expert_gate_up": ((), "blk.{}.ffn_gate_up_exps.weight"),
    "expert_gate": ((), "blk.{}.ffn_gate_exps.weight"),
    "expert_up": ((), "blk.{}.ffn_up_exps.weight"),
    "message_queries": ((), "blk.{}.loop_msg_query.weight"),
    "outer_message_queries": ("middle_cycle_cross_pass_queries", "loop_res_query.weight"),
    "inner_message_queries": ("middle_cycle_cross_pass_kv_queries", "loop_kv_res_query.weight"),
    **{
        f"{role}_message_{part}": (
            f"layers.{{}}.controllers.{name}.{part}_weight",
            (f"blk.{{}}.loop_{other}_ctrl_{part}.weight", f"blk.{{}}.loop_{name}_{part}.weight"),
        )
        for role, (name, other) in _GATES.items()
        for part in ("down", "gain", "forget")
    },
}
# Of "model.llm.", what all of a folder's tensors share has been dropped.
NAMES: Names = {
    role: (name and tuple(f"{start}{name}" for start in ("model.llm.", "llm.", "")), gguf_name)
    for role, (name, gguf_name) in _UNPREFIXED.items()
}
_FIXED_OPTIONS = {
    "q_bias": False, "o_bias": False, "n_shared_experts": 0, "use_gate_bias": True,
    "use_value_norm_no_gamma": True, "attn_res_normalize_values": True, "scoring_func": "sigmoid",
    "hidden_act": "silu", "tie_word_embeddings": False,
}  # fmt: skip
_RESIDUAL_EPSILON = 1e-6  # in transformers, whatever the other norms have
_MOST_PASSES = 16


@dataclass(frozen=True)
class Attention:
    heads: attention.Heads
    window: int | None
    extent: int  # of the bias: a position at this distance or farther has none
    growth: float  # of the scores, with the logarithm of the context


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    layers: tuple[Attention, ...]
    loop: range  # the layers that run several times
    passes: int
    block_size: int
    taps: int
    profiles: int
    head_limit: float  # of the Euclidean norm of a query or key
    profile_limit: float  # the same for a head's profile weights
    grows_after: int  # positions
    experts: mlp.Config
    gating: Gating
    logit_cap: float
    vocabulary: int  # without the padding of the embedding and the LM head


def read_config(settings: Settings) -> Config:
    for key, value in _FIXED_OPTIONS.items():
        settings.choice(key, None, value)
    settings.choice("is_causal", "attention.causal", True)
    loop, passes = _read_loop(settings)
    layers = settings.layers()
    if settings.get(None, "num_loops"):  # Unsloth's files count the later passes as layers
        layers = layers[: max(0, len(layers) - (passes - 1) * len(loop))]
    block_size = residuals.read_block_size(settings, "n_layers_per_attn_res_block", len(layers))
    if loop.stop > len(layers) or loop.start % block_size or loop.stop % block_size:
        wanted = f"a loop over whole blocks of {block_size} of the {len(layers)} layers"
        settings.refuse(*_loop_keys("core_end", "layer_index_end", "end"), wanted)
    epsilon = settings.number("rms_norm_eps", "attention.layer_norm_rms_epsilon")
    taps_keys = (("sconv_kernel_size", "conv_kernel_size"), "shortconv.l_cache")
    return Config(
        decoder=decoder.Config(len(layers), epsilon, is_tied=False),
        layers=tuple(_read_attention(settings, *layer) for layer in enumerate(layers)),
        loop=loop,
        passes=passes,
        block_size=block_size,
        taps=settings.integer(*taps_keys, most=nodes.MAX_TAPS),
        profiles=settings.integer("d_rel", "attention.relative_length"),
        head_limit=settings.number("qk_l2_clip_threshold", "attention.qk_clip"),
        profile_limit=settings.number("rel_l2_clip_threshold", "attention.relative_clip"),
        grows_after=settings.integer("log_scaling_n_floor", "attention.log_scale_floor"),
        experts=mlp.Config(
            Routing(settings.integer(*mlp.TOP_K_KEYS), "sigmoid"),
            mlp.read_count(settings),
            settings.number("route_scale", "expert_weights_scale"),
        ),
        gating=mlp.read_situ(settings, "mlp_gate_softcap", "mlp_up_softcap"),
        logit_cap=settings.number("final_logit_softcapping", "final_logit_softcapping"),
        vocabulary=settings.integer("unpadded_vocab_size", "vocab_size_unpadded"),
    )


def _loop_keys(published: str, saved: str, in_gguf: str) -> tuple[tuple[str, str], tuple[str, ...]]:
    in_unsloths = "num_loops" if in_gguf == "count" else f"loop.{published}"
    return (f"loop_config.{published}", f"loop_{saved}"), (f"loop.{in_gguf}", in_unsloths)


def _read_loop(settings: Settings) -> tuple[range, int]:
    passes_keys = _loop_keys("num_passes", "num_passes", "count")
    if "loop" not in settings.model_type and not settings.get(*passes_keys):
        return range(0), 1
    settings.get(*_loop_keys("gate_rank", "gate_rank", "gate_rank"))  # the tensors say it too
    settings.get("loop_config.is_varloop", "loop.varying")  # whether training varied the passes
    start = settings.integer(*_loop_keys("core_start", "layer_index_start", "start"))
    end = settings.integer(*_loop_keys("core_end", "layer_index_end", "end"), least=start + 1)
    return range(start, end), settings.integer(*passes_keys, least=2, most=_MOST_PASSES)


def _read_attention(settings: Settings, index: int, layer: Settings) -> Attention:
    growth = layer.optional_number("log_scaling_alpha", "attention.log_scale_alpha") or 0
    extent = layer.integer("rel_extent", "attention.relative_extent")
    window = layer.integer("sliding_window_size", "attention.sliding_window")
    sliding = attention.read_heads(
        layer,
        count_keys=("swa_num_attention_heads", "attention.head_count"),
        key_count_keys=("swa_num_key_value_heads", "attention.head_count_kv"),
        size_keys=("swa_head_dim", "attention.key_length_swa"),
    )
    if _slides(settings, index, layer):
        return Attention(sliding, window, window, growth=0)
    return Attention(attention.read_heads(layer), None, extent, growth)


def _slides(settings: Settings, index: int, layer: Settings) -> bool:
    if layer.is_gguf:
        keys = (None, "attention.sliding_window_pattern")
        return bool(layer.choice(*keys, True, False, is_required=True))
    listed = settings.get("local_layer_ids")
    if layer.get("layer_types") is not None:
        return layer.choice("layer_types", None, "hybrid", "hybrid_sliding") != "hybrid"
    if not isinstance(listed, list):
        settings.refuse("local_layer_ids", None, "a list of the layers with a sliding window")
    return index in listed


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    def run(layers: range, stream: Stream, previous: Stream | None = None) -> Stream:
        for index in layers:
            stream = _layer(config, weights.layer(index), stream, previous)
        return stream

    x = config.decoder.norm(ops.embed(tokens, weights["embedding"]), weights, "embedding_norm")
    entering = run(range(config.loop.start), Stream((x,), _RESIDUAL_EPSILON, norms_values=True))
    stream = run(config.loop, entering)
    for _ in range(config.passes - 1):
        previous = replace(stream, blocks=stream.blocks[len(entering.blocks) :])
        stream = run(config.loop, entering, previous)
    stream = run(range(config.loop.stop, len(config.layers)), stream)

    (query,) = _queries(weights, "output_query", 1, x.width)
    x = config.decoder.norm(ops.output_rows(stream.read(query)), weights, "output_norm")
    require_shape(head := weights["lm_head"], None, x.width)
    head = head.between(0, min(config.vocabulary, head.shape[0]))
    return ops.soft_cap(ops.matmul(x, head, config.vocabulary), config.logit_cap)


def _layer(config: Config, weights: Weights, stream: Stream, previous: Stream | None) -> Stream:
    """`previous` holds the blocks that the loop's last pass made, if this is a later one."""
    width, slides = stream.blocks[0].width, config.layers[weights.index].window is not None
    message_queries = _message_queries(config, weights, width) if previous else {}

    def prepare(x: Tensor, role: str, norm: str) -> Tensor:
        if previous:
            x = _with_message(config, weights, role, x, previous.read(message_queries[role]))
        return config.decoder.norm(x, weights, norm)

    if weights.index == 0:
        sources = [stream.blocks[0]]
    else:  # as published, these queries are numbered from the second layer
        owner = weights.layer(weights.index - (weights.checkpoint.format != "gguf"))
        queries = _queries(owner, "attention_queries", 1 if slides else 3, width)
        sources = list(map(stream.read, queries))
    if slides and not previous:
        inputs = 3 * [prepare(sources[0], "query", "attention_norm")]
    else:
        inputs = [
            prepare(x, role, "attention_norm" if slides else f"{role}_input_norm")
            for x, role in zip(3 // len(sources) * sources, _INPUTS, strict=False)
        ]
    attended = _convolve(config, weights, "attention", _attend(config, weights, *inputs))
    stream = stream.plus(attended, starts_block=weights.index % config.block_size == 0)

    (query,) = _queries(weights, "mlp_query", 1, width)
    x = prepare(stream.read(query), "mlp", "mlp_norm")
    mixed = mlp.mix(x, weights, config.experts, config.gating)
    return stream.plus(_convolve(config, weights, "mlp", mixed))


def _queries(weights: Weights, role: str, count: int, width: int) -> Floats:
    return weights.floats(role, count, width) * np.float32(elementary.inverse_root(width))


def _message_queries(config: Config, weights: Weights, width: int) -> dict[str, Floats]:
    if "message_queries" in weights:
        return dict(zip(_INPUTS, _queries(weights, "message_queries", 4, width), strict=True))
    first = 2 * config.loop.index(weights.index)
    (query, mlp), (key, value) = (
        _queries(weights, f"{side}_message_queries", 2 * len(config.loop), width)[first : first + 2]
        for side in ("outer", "inner")
    )
    return dict(zip(_INPUTS, map(np.copy, (query, key, value, mlp)), strict=True))


def _with_message(
    config: Config, weights: Weights, role: str, x: Tensor, message: Tensor
) -> Tensor:
    """(1 - tanh(forget)) * x + tanh(gain) * message, with gates of low rank that see both."""
    both = ops.rms_norm(ops.join(x, message), x.width, config.decoder.norm_epsilon)
    narrow = ops.matmul(both, weights[f"{role}_message_down"])
    forget, gain = (
        ops.matmul(narrow, weights[f"{role}_message_{gate}"], x.width)
        for gate in ("forget", "gain")
    )
    return ops.gate(message, gain, "tanh") + ops.gate(x, forget, "tanh") * -1 + x


def _attend(
    config: Config, weights: Weights, x: Tensor, for_keys: Tensor, for_values: Tensor
) -> Tensor:
    kind = config.layers[weights.index]
    heads, size = kind.heads, kind.heads.size
    widths = {"query": heads.count * size, **dict.fromkeys(_INPUTS[1:3], heads.key_count * size)}
    query, key, value = weights.parts("query_key_value", x.width, **widths)

    def clipped(x: Tensor, role: str, size: int, limit: float) -> Tensor:
        factors = weights.floats(role, heads.count, size).ravel()
        return ops.clip_norm(
            x, size, limit, factors, growth=kind.growth, grows_after=config.grows_after
        )

    def convolved(x: Tensor, role: str, projected: Tensor) -> Tensor:
        if kind.window:
            return _convolve(config, weights, role, projected)
        offsets = ops.matmul(x, weights[f"{role}_tap_offsets"], heads.key_count * config.taps)
        return _convolve(config, weights, role, projected, offsets)

    keys = convolved(for_keys, "key", ops.matmul(for_keys, key))
    values = convolved(for_values, "value", ops.matmul(for_values, value))
    mixing = ops.matmul(x, weights["profile_weights"], heads.count * config.profiles)
    attended = ops.attend_relative(
        clipped(ops.matmul(x, query), "query_factors", size, config.head_limit),
        ops.clip_norm(keys, size, config.head_limit),
        ops.rms_norm(values, size, config.decoder.norm_epsilon),
        elementary.inverse_root(size),
        kind.window,
        profiles=_profiles(weights, config.profiles, kind.extent),
        profile_weights=clipped(mixing, "profile_factors", config.profiles, config.profile_limit),
        sinks=ops.matmul(x, weights["sinks"], heads.count),
    )
    gates = ops.matmul(x, weights["attention_gate"], attended.width)
    return ops.matmul(ops.gate(attended, gates, "sigmoid"), weights["attention_output"], x.width)


def _profiles(weights: Weights, count: int, extent: int) -> Floats:
    if weights.checkpoint.format == "gguf":
        return weights.floats("profiles", extent, count).T
    return weights.floats("profiles", count, extent)


def _convolve(
    config: Config, weights: Weights, role: str, x: Tensor, offsets: Tensor | None = None
) -> Tensor:
    """x plus its convolution, over the root of how many terms that makes."""
    if offsets and weights.checkpoint.format != "gguf":
        taps = weights.floats(f"{role}_taps_by_age", config.taps, x.width)[::-1].T
    else:
        taps = weights.floats(f"{role}_taps", x.width, config.taps)
    taps[:, -1] += 1
    scale = elementary.inverse_root((2 if offsets else 1) * config.taps + 1)
    return ops.linear_conv1d(x, taps * np.float32(scale), offsets and offsets * scale)
