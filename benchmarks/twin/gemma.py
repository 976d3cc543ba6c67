"""The twin of Gemma 4 26B-A4B, in Q4_0."""

import numpy as np
from gguf import GGMLQuantizationType as Quant

from benchmarks.twin.weights import (
    ANCHOR,
    Design,
    Dice,
    Floats,
    Matrix,
    Tensors,
    full,
    in_layer,
    linear,
)

LAYERS, HIDDEN, VOCABULARY = 30, 2816, 262144
BIAS = 1.27


def design(dice: Dice, layers: int | None = None, bias: float | None = None) -> Design:
    layers, bias = layers or LAYERS, bias or BIAS
    sliding = [index % 6 != 5 for index in range(layers)]
    keys = {
        "block_count": layers, "context_length": 262144, "embedding_length": HIDDEN,
        "feed_forward_length": 2112, "expert_feed_forward_length": 704,
        "expert_count": 128, "expert_used_count": 8, "final_logit_softcapping": 30.0,
        "attention.head_count": 16, "attention.head_count_kv": [8 if s else 2 for s in sliding],
        "attention.key_length": 512, "attention.value_length": 512,
        "attention.key_length_swa": 256, "attention.value_length_swa": 256,
        "attention.sliding_window": 1024, "attention.sliding_window_pattern": sliding,
        "attention.shared_kv_layers": 0, "attention.layer_norm_rms_epsilon": 1e-6,
        "embedding_length_per_layer_input": 0, "rope.freq_base": 1e6, "rope.freq_base_swa": 1e4,
        "rope.dimension_count": 512, "rope.dimension_count_swa": 256,
    }  # fmt: skip
    embedding = Matrix((VOCABULARY, HIDDEN), Quant.Q6_K, HIDDEN**-0.5, anchored_columns=True)
    tensors: Tensors = {
        "token_embd.weight": embedding,
        "output_norm.weight": dice.normal(HIDDEN, rms=1.0),
        "rope_freqs.weight": np.concatenate([full(64, 1), full(192, 1e30)]),
    }
    for index, slides in enumerate(sliding):
        tensors |= in_layer(index, _layer(dice, slides, bias * (1 + 0.17 * index) ** 0.5))
    return Design("gemma4", keys, tensors)


def _layer(dice: Dice, slides: bool, bias: float) -> Tensors:
    head_size, kv_heads = (256, 8) if slides else (512, 2)
    quant = Quant.Q4_0
    layer: Tensors = {
        "attn_q.weight": linear(16 * head_size, HIDDEN, quant=quant),
        "attn_k.weight": linear(kv_heads * head_size, HIDDEN, quant=quant),
        "attn_output.weight": linear(HIDDEN, 16 * head_size, quant=quant),
        "attn_q_norm.weight": full(head_size, 2 * head_size**-0.5),
        "attn_k_norm.weight": full(head_size, 1),
        "post_attention_norm.weight": _branch_norm(0.1),
        "post_ffw_norm.weight": _branch_norm(0.4),
        "ffn_gate.weight": linear(2112, HIDDEN, quant=quant),
        "ffn_up.weight": linear(2112, HIDDEN, quant=quant),
        "ffn_down.weight": linear(HIDDEN, 2112, quant=quant),
        "ffn_gate_inp.weight": dice.router(128, HIDDEN, bias),
        "ffn_gate_inp.scale": full(HIDDEN, HIDDEN**0.5),
        "ffn_gate_up_exps.weight": linear(128, 1408, HIDDEN, quant=quant),
        "ffn_down_exps.weight": linear(128, HIDDEN, 704, quant=quant),
        "ffn_down_exps.scale": full(128, 1),
        "layer_output_scale.weight": full(1, 1),
    }
    if slides:
        layer["attn_v.weight"] = linear(kv_heads * head_size, HIDDEN, quant=quant)
    for norm in ("attn_norm", "ffn_norm", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"):
        layer[f"{norm}.weight"] = full(HIDDEN, 1)
    return layer


def _branch_norm(gain: float) -> Floats:
    """The last norm before the residual stream, which leaves the anchor alone."""
    return np.concatenate([full(ANCHOR, 0), full(HIDDEN - ANCHOR, gain)])
