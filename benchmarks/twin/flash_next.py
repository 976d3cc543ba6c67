"""The twin of Qwen3.8-Flash-Next, as ISTA's Q2_0 release has it.

Its experts, its table and its floats have that release's types. The rest of the trunk is a mix of
Q3_K, Q4_K and Q5_K that takes as many bytes.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, count, islice

import numpy as np
from gguf import GGMLQuantizationType as Quant

from benchmarks.twin.qwen import VOCABULARY
from benchmarks.twin.weights import (
    TABLE,
    Design,
    Dice,
    Keys,
    Matrix,
    NewerQuant,
    Tensors,
    bfloat16,
    full,
    in_layer,
    linear,
)

BIAS = 0.85
EXPERT_TYPES = {quant.name: quant for quant in (NewerQuant.Q2_0, Quant.Q4_0, Quant.IQ4_NL)}

_LAYERS, _HIDDEN, _STREAMS, _RANK = 48, 2560, 4, 320
_WIDE = _STREAMS * _HIDDEN
_EXPERTS, _EXPERT_WIDTH = 512, 640
_HEADS, _DELTA_HEADS = 24, 48
_NGRAM_HEADS, _HEAD_ROWS, _NGRAM_LAYER = 16, 20_000_000, 1
_MULTIPLIERS = (23703573157769, 20109073645365, 8052911324071)
_END_OF_TEXT = 248044


@dataclass(frozen=True)
class FlashNext:
    expert_type: str = "Q2_0"
    table_share: float = 1  # of the table's rows

    def design(self, dice: Dice, layers: int | None = None, bias: float | None = None) -> Design:
        layers, bias = layers or _LAYERS, bias or BIAS
        counts = _primes(round(_HEAD_ROWS * self.table_share), _NGRAM_HEADS)
        *starts, rows = accumulate(counts, initial=0)
        tensors: Tensors = {
            "token_embd.weight": Matrix(
                (VOCABULARY, _HIDDEN), Quant.Q3_K, 1, anchored_columns=True
            ),
            "output.weight": linear(VOCABULARY, _HIDDEN, quant=Quant.Q5_K),
            **_mixer("output_hc"),
        }
        for index in range(layers):
            layer = self._experts(dice, bias * (1 + 0.1 * index) ** 0.5)
            for stem in ("hc_attn", "hc_ffn"):
                layer |= _mixer(stem)
                layer[f"{stem}_inject.weight"] = linear(_STREAMS, _WIDE, quant=Quant.BF16)
            layer |= _attention() if index % 4 == 3 else _delta_rule(dice)
            tensors |= in_layer(index, layer | (_ngrams(dice) if index == _NGRAM_LAYER else {}))
        tensors[TABLE] = Matrix((rows + -rows % 128, _HIDDEN // _NGRAM_HEADS), Quant.IQ4_NL, 1)
        return Design("qwen4exp", _keys(layers, starts, counts), tensors)

    def _experts(self, dice: Dice, bias: float) -> Tensors:
        quant, hidden, width = EXPERT_TYPES[self.expert_type], _HIDDEN, _EXPERT_WIDTH
        return {
            "ffn_gate_inp.weight": bfloat16(dice.router(_EXPERTS, hidden, bias)),
            "ffn_gate_exps.weight": linear(_EXPERTS, width, hidden, quant=quant),
            "ffn_up_exps.weight": linear(_EXPERTS, width, hidden, quant=quant),
            "ffn_down_exps.weight": linear(_EXPERTS, hidden, width, quant=quant, muted_rows=True),
            "ffn_gate_inp_shexp.weight": bfloat16(dice.normal(hidden, rms=hidden**-0.5)),
            "ffn_gate_shexp.weight": linear(width, hidden, quant=Quant.Q4_K),
            "ffn_up_shexp.weight": linear(width, hidden, quant=Quant.Q4_K),
            "ffn_down_shexp.weight": linear(
                hidden, width, quant=Quant.IQ4_NL, gain=0.5, muted_rows=True
            ),
        }


def _keys(layers: int, starts: list[int], counts: list[int]) -> Keys:
    return {
        "block_count": layers, "context_length": 262144, "embedding_length": _HIDDEN,
        "expert_feed_forward_length": _EXPERT_WIDTH,
        "expert_shared_feed_forward_length": _EXPERT_WIDTH,
        "expert_count": _EXPERTS, "expert_used_count": 10, "full_attention_interval": 4,
        "attention.head_count": _HEADS, "attention.head_count_kv": 2,
        "attention.key_length": 256, "attention.value_length": 256,
        "attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e7,
        "attention.indexer.head_count": 4, "attention.indexer.key_length": 128,
        "attention.indexer.top_k": 2048,
        "attention.compress_ratios": [4 * (index % 4 == 3) for index in range(layers)],
        "rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16,
        "ssm.time_step_rank": _DELTA_HEADS, "ssm.inner_size": _DELTA_HEADS * 128,
        "hyper_connection.count": _STREAMS, "hyper_connection.low_rank": _RANK,
        "ple.layers": [_NGRAM_LAYER], "ple.ngram_size": 3, "ple.heads_per_ngram": _NGRAM_HEADS // 2,
        "ple.conv_kernel": 4, "ple.eos_token_id": _END_OF_TEXT, "ple.image_token_id": 248056,
        "ple.layer_multipliers": _MULTIPLIERS,
        "ple.head_offsets": tuple(starts), "ple.head_vocab_sizes": tuple(counts),
        "embedding_length_per_layer_input": _HIDDEN // _NGRAM_HEADS,
    }  # fmt: skip


def _mixer(stem: str) -> Tensors:
    """The gates stay near a half, which the norm makes up for."""
    return {
        f"{stem}_norm.weight": full(_WIDE, 2),
        f"{stem}_down.weight": linear(_RANK, _WIDE, quant=Quant.BF16),
        f"{stem}_up.weight": linear(_WIDE, _RANK, quant=Quant.BF16),
    }


def _attention() -> Tensors:
    return {
        "attn_q.weight": linear(_HEADS * 512, _HIDDEN, quant=Quant.Q3_K),
        "attn_k.weight": linear(512, _HIDDEN, quant=Quant.Q4_K),
        "attn_v.weight": linear(512, _HIDDEN, quant=Quant.Q4_K),
        "attn_output.weight": linear(_HIDDEN, _HEADS * 256, quant=Quant.Q4_K, muted_rows=True),
        "attn_q_norm.weight": full(256, 2),
        "attn_k_norm.weight": full(256, 1),
        "indexer.q_proj.weight": linear(512, _HIDDEN, quant=Quant.BF16),
        "indexer.k_proj.weight": linear(128, _HIDDEN, quant=Quant.BF16),
        "indexer.q_norm.weight": full(128, 1),
        "indexer.k_norm.weight": full(128, 1),
    }


def _delta_rule(dice: Dice) -> Tensors:
    """Equal taps and a high gain make neighbouring tokens route alike, as in the real model."""
    heads, inner = _DELTA_HEADS, _DELTA_HEADS * 128
    return {
        "attn_qkv.weight": linear(4096 + inner, _HIDDEN, quant=Quant.Q3_K),
        "attn_gate.weight": linear(inner, _HIDDEN, quant=Quant.Q3_K),
        "ssm_conv1d.weight": dice.normal(4096 + inner, 1, rms=0.5).repeat(4, axis=1),
        "ssm_dt.bias": full(heads, 0),
        "ssm_a": -dice.uniform(heads, 0.02, 1),
        "ssm_alpha.weight": linear(heads, _HIDDEN, quant=Quant.BF16),
        "ssm_beta.weight": linear(heads, _HIDDEN, quant=Quant.BF16),
        "ssm_norm.weight": full(128, 1),
        "ssm_out.weight": linear(_HIDDEN, inner, quant=Quant.Q4_K, gain=2.5, muted_rows=True),
    }


def _ngrams(dice: Dice) -> Tensors:
    return {
        "ple_key.weight": linear(_WIDE, _HIDDEN, quant=Quant.BF16),
        "ple_value.weight": linear(_HIDDEN, _HIDDEN, quant=Quant.BF16, gain=0.5, muted_rows=True),
        "ple_conv1d.weight": dice.normal(_WIDE, 4, rms=0.1).astype(np.float16),
        **{f"ple_norm_{part}.weight": full(_WIDE, 1) for part in ("key", "query", "conv")},
    }


def _primes(least: int, how_many: int) -> list[int]:
    odd = count(max(least, 3) | 1, 2)
    primes = (n for n in odd if all(n % by for by in range(3, math.isqrt(n) + 1, 2)))
    return list(islice(primes, how_many))
