"""The twin of Gemma 4 26B-A4B's assistant, its draft head, in Q8_0. Its drafts are never right."""

import numpy as np
from gguf import GGMLQuantizationType as Quant

from benchmarks.twin import gemma
from benchmarks.twin.weights import Design, Dice, Keys, Tensors, full, in_layer, linear

LAYERS, HIDDEN, MLP, HEADS = 4, 1024, 8192, 16
_QUANT = Quant.Q8_0


def design(dice: Dice, layers: int | None = None) -> Design:
    layers = layers or LAYERS
    sliding = [index < layers - 1 for index in range(layers)]
    keys: Keys = {
        "block_count": layers, "context_length": 262144, "embedding_length": HIDDEN,
        "embedding_length_out": gemma.HIDDEN, "feed_forward_length": MLP,
        "attention.head_count": HEADS, "attention.head_count_kv": [8 if s else 2 for s in sliding],
        "attention.key_length": 512, "attention.value_length": 512,
        "attention.key_length_swa": 256, "attention.value_length_swa": 256,
        "attention.sliding_window": 1024, "attention.sliding_window_pattern": sliding,
        "attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6, "rope.freq_base_swa": 1e4,
    }  # fmt: skip
    tensors: Tensors = {
        "token_embd.weight": linear(gemma.VOCABULARY, HIDDEN, quant=_QUANT),
        "output_norm.weight": dice.normal(HIDDEN, rms=1.0),
        "rope_freqs.weight": np.concatenate([full(64, 1), full(192, 1e30)]),
        "nextn.pre_projection.weight": linear(HIDDEN, 2 * gemma.HIDDEN, quant=_QUANT),
        "nextn.post_projection.weight": linear(gemma.HIDDEN, HIDDEN, quant=_QUANT),
    }
    for index, slides in enumerate(sliding):
        tensors |= in_layer(index, _layer(256 if slides else 512))
    return Design("gemma4-assistant", keys, tensors)


def _layer(head_size: int) -> Tensors:
    norms = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
    return {
        "attn_q.weight": linear(HEADS * head_size, HIDDEN, quant=_QUANT),
        "attn_output.weight": linear(HIDDEN, HEADS * head_size, quant=_QUANT),
        "attn_q_norm.weight": full(head_size, 2 * head_size**-0.5),
        "ffn_gate.weight": linear(MLP, HIDDEN, quant=_QUANT),
        "ffn_up.weight": linear(MLP, HIDDEN, quant=_QUANT),
        "ffn_down.weight": linear(HIDDEN, MLP, quant=_QUANT),
        "layer_output_scale.weight": full(1, 1),
        **{f"{norm}.weight": full(HIDDEN, 1) for norm in norms},
    }
