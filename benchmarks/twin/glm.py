"""The twin of GLM 4.7 Flash: experts in Q4_K, and latent attention in Q8_0."""

from gguf import GGMLQuantizationType as Quant

from benchmarks.twin.qwen import VOCABULARY
from benchmarks.twin.weights import Design, Dice, Matrix, Tensors, full, in_layer, linear

BIAS = 0.85

_LAYERS, _HIDDEN, _DENSE_WIDTH = 47, 2048, 10240
_EXPERTS, _EXPERT_WIDTH = 64, 1536
_HEADS, _QUERY_RANK, _RANK, _KEY_SIZE, _ROPE_SIZE, _VALUE_SIZE = 20, 768, 512, 192, 64, 256


def design(dice: Dice, layers: int | None = None, bias: float | None = None) -> Design:
    """It takes Qwen's vocabulary, of 248,320 tokens where the model has 154,880."""
    layers, bias = layers or _LAYERS, bias or BIAS
    keys = {
        "block_count": layers, "context_length": 202752, "embedding_length": _HIDDEN,
        "feed_forward_length": _DENSE_WIDTH, "leading_dense_block_count": 1,
        "expert_feed_forward_length": _EXPERT_WIDTH, "expert_count": _EXPERTS,
        "expert_used_count": 4, "expert_shared_count": 1, "expert_gating_func": 2,
        "expert_weights_scale": 1.8, "expert_weights_norm": True,
        "attention.head_count": _HEADS, "attention.head_count_kv": 1,
        "attention.q_lora_rank": _QUERY_RANK, "attention.kv_lora_rank": _RANK,
        "attention.key_length": _RANK + _ROPE_SIZE, "attention.value_length": _RANK,
        "attention.key_length_mla": _KEY_SIZE + _ROPE_SIZE,
        "attention.value_length_mla": _VALUE_SIZE,
        "attention.layer_norm_rms_epsilon": 1e-5, "rope.freq_base": 1e6,
        "rope.dimension_count": _ROPE_SIZE,
    }  # fmt: skip
    tensors: Tensors = {
        "token_embd.weight": Matrix((VOCABULARY, _HIDDEN), Quant.Q4_K, 1, anchored_columns=True),
        "output.weight": linear(VOCABULARY, _HIDDEN, quant=Quant.Q6_K),
        "output_norm.weight": full(_HIDDEN, 1),
    }
    for index in range(layers):
        mlp = _experts(dice, bias * (1 + 0.1 * index) ** 0.5) if index else _mlp("", _DENSE_WIDTH)
        tensors |= in_layer(index, _attention() | {"ffn_norm.weight": full(_HIDDEN, 1)} | mlp)
    return Design("deepseek2", keys, tensors)


def _attention() -> Tensors:
    quant = Quant.Q8_0
    return {
        "attn_norm.weight": full(_HIDDEN, 1),
        "attn_q_a.weight": linear(_QUERY_RANK, _HIDDEN, quant=quant),
        "attn_q_a_norm.weight": full(_QUERY_RANK, 2),
        "attn_q_b.weight": linear(_HEADS * (_KEY_SIZE + _ROPE_SIZE), _QUERY_RANK, quant=quant),
        "attn_kv_a_mqa.weight": linear(_RANK + _ROPE_SIZE, _HIDDEN, quant=quant),
        "attn_kv_a_norm.weight": full(_RANK, 1),
        "attn_k_b.weight": linear(_HEADS, _RANK, _KEY_SIZE, quant=quant, gain=0.6),
        "attn_v_b.weight": linear(_HEADS, _VALUE_SIZE, _RANK, quant=quant),
        "attn_output.weight": linear(_HIDDEN, _HEADS * _VALUE_SIZE, quant=quant, muted_rows=True),
    }


def _experts(dice: Dice, bias: float) -> Tensors:
    return {
        "ffn_gate_inp.weight": dice.router(_EXPERTS, _HIDDEN, bias),
        "exp_probs_b.bias": full(_EXPERTS, 0),
        **_mlp("_exps", _EXPERT_WIDTH, _EXPERTS),
        **_mlp("_shexp", _EXPERT_WIDTH),
    }


def _mlp(suffix: str, width: int, *count: int) -> Tensors:
    quant = Quant.Q4_K
    down = linear(*count, _HIDDEN, width, quant=quant, gain=0.5, muted_rows=True)
    return {
        f"ffn_gate{suffix}.weight": linear(*count, width, _HIDDEN, quant=quant),
        f"ffn_up{suffix}.weight": linear(*count, width, _HIDDEN, quant=quant),
        f"ffn_down{suffix}.weight": down,
    }
