"""LFM2 and LFM2.5 MoE: short gated convolutions between attention, then experts with a bias."""

from dataclasses import dataclass, replace
from functools import partial

from ouzel.graph import Gating, Names, Tensor, Weights, nodes, ops
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("LFM2.5 8B-A1B",)
MODEL_TYPES = ("lfm2_moe", "lfm2moe")

_OWN = {
    "attention_norm": ("operator_norm", "attn_norm"),
    "query_norm": ("self_attn.q_layernorm", "attn_q_norm"),
    "key_norm": ("self_attn.k_layernorm", "attn_k_norm"),
    "attention_output": ("self_attn.out_proj", "attn_output"),
    "conv_input": ("conv.in_proj", "shortconv.in_proj"),
    "conv_taps": ("conv.conv", "shortconv.conv"),
    "conv_output": ("conv.out_proj", "shortconv.out_proj"),
    "mlp_norm": ("ffn_norm", "ffn_norm"),
}
NAMES: Names = {
    **decoder.NAMES,
    **attention.NAMES,
    **mlp.numbered_names(f"{decoder.LAYER}.feed_forward", "expert_bias"),
    **decoder.expand("*", f"{decoder.LAYER}.*.weight", "blk.{}.*.weight", _OWN),
    # Whatever these names say, it follows the last layer.
    "output_norm": ("model.embedding_norm.weight", "token_embd_norm.weight"),
}
_HALF_PRODUCT = Gating("silu", sharpness=0)  # x * gate * sigmoid(0)


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: dict[int, attention.Heads]  # by layer; any other layer has a convolution
    rope: rope.Rope
    taps: int
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    settings.choice("conv_bias", None, False)
    settings.choice("use_expert_bias", None, True)
    is_tied = settings.flag(("tie_embedding", "tie_word_embeddings"), None, True)
    frame = decoder.read_config(settings, ("norm_eps", "attention.layer_norm_rms_epsilon"))
    layers = enumerate(settings.layers())
    heads = {index: attention.read_heads(layer) for index, layer in layers if _attends(layer)}
    if len(sizes := {one.size for one in heads.values()}) != 1:
        settings.refuse("layer_types", "attention.head_count_kv", "attention with one size of head")
    rope.require_whole(settings, size := sizes.pop())
    leading = settings.integer("num_dense_layers", "leading_dense_block_count", least=0)
    return Config(
        decoder=replace(frame, is_tied=is_tied),
        heads=heads,
        rope=rope.read(settings, size),
        taps=settings.integer("conv_L_cache", "shortconv.l_cache", most=nodes.MAX_TAPS),
        # transformers adds 1e-6 to the sum of the picks' weights. Like llama.cpp, we leave it out.
        mlp=replace(mlp.read_unshared(settings), dense_layers=frozenset(range(leading))),
    )


def _attends(layer: Settings) -> bool:
    if layer.is_gguf:
        return bool(layer.get(None, "attention.head_count_kv"))
    return layer.choice("layer_types", None, "conv", "full_attention", is_required=True) != "conv"


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.rotation(tokens)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        if heads := config.heads.get(layer.index):
            return attention.mix(x, layer, heads, rotation, norms=config.decoder)
        return _short_convolution(x, layer, config.taps)

    feed = partial(mlp.mix, config=config.mlp)
    return decoder.forward(config.decoder, weights, tokens, attend, feed)


def _short_convolution(x: Tensor, weights: Weights, tap_count: int) -> Tensor:
    """output(after * conv(before * values)), where all three are projections of x."""
    projected = ops.matmul(x, weights["conv_input"], 3 * x.width)
    before, after, values = ops.split(projected, x.width, x.width, x.width)
    taps = 4 * weights.floats("conv_taps", x.width, tap_count)  # makes up for both halves
    mixed = ops.linear_conv1d(ops.gate(values, before, _HALF_PRODUCT), taps)
    return ops.matmul(ops.gate(mixed, after, _HALF_PRODUCT), weights["conv_output"], x.width)
