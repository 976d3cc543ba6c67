"""The twins of Qwen3.5 35B-A3B and 397B-A17B: experts in Q4_K and Q5_K, and a trunk in Q8_0."""

from dataclasses import dataclass

from gguf import GGMLQuantizationType as Quant

from benchmarks.twin.weights import Design, Dice, Matrix, Tensors, full, in_layer, linear

VOCABULARY = 248320
BIAS = 1.4
TRUNK = Quant.Q8_0


@dataclass(frozen=True)
class Size:
    layers: int
    hidden: int
    heads: int
    experts: int
    experts_per_token: int
    width: int  # of an expert

    @property
    def delta_heads(self) -> int:
        return 2 * self.heads

    def design(self, dice: Dice, layers: int | None = None, bias: float | None = None) -> Design:
        layers, bias, hidden = layers or self.layers, bias or BIAS, self.hidden
        keys = {
            "block_count": layers, "context_length": 262144, "embedding_length": hidden,
            "expert_feed_forward_length": self.width,
            "expert_shared_feed_forward_length": self.width,
            "expert_count": self.experts, "expert_used_count": self.experts_per_token,
            "full_attention_interval": 4,
            "attention.head_count": self.heads, "attention.head_count_kv": 2,
            "attention.key_length": 256, "attention.value_length": 256,
            "attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e7,
            "rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0],
            "ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16,
            "ssm.time_step_rank": self.delta_heads, "ssm.inner_size": self.delta_heads * 128,
        }  # fmt: skip
        tensors: Tensors = {
            "token_embd.weight": Matrix((VOCABULARY, hidden), TRUNK, 1.0, anchored_columns=True),
            "output.weight": linear(VOCABULARY, hidden, quant=Quant.Q6_K),
            "output_norm.weight": full(hidden, 1),
        }
        for index in range(layers):
            layer: Tensors = {
                "attn_norm.weight": full(hidden, 1),
                "post_attention_norm.weight": full(hidden, 1),
            }
            layer |= self._experts(dice, bias * (1 + 0.1 * index) ** 0.5)
            layer |= self._attention() if index % 4 == 3 else self._delta_rule(dice)
            tensors |= in_layer(index, layer)
        return Design("qwen35moe", keys, tensors)

    def _experts(self, dice: Dice, bias: float) -> Tensors:
        count, hidden, width = self.experts, self.hidden, self.width
        return {
            "ffn_gate_inp.weight": dice.router(count, hidden, bias),
            "ffn_gate_exps.weight": linear(count, width, hidden, quant=Quant.Q4_K),
            "ffn_up_exps.weight": linear(count, width, hidden, quant=Quant.Q4_K),
            "ffn_down_exps.weight": linear(count, hidden, width, quant=Quant.Q5_K, muted_rows=True),
            "ffn_gate_inp_shexp.weight": dice.normal(hidden, rms=hidden**-0.5),
            "ffn_gate_shexp.weight": linear(width, hidden, quant=TRUNK),
            "ffn_up_shexp.weight": linear(width, hidden, quant=TRUNK),
            "ffn_down_shexp.weight": linear(hidden, width, quant=TRUNK, gain=0.5, muted_rows=True),
        }

    def _attention(self) -> Tensors:
        hidden, heads = self.hidden, self.heads
        return {
            "attn_q.weight": linear(heads * 512, hidden, quant=TRUNK),
            "attn_k.weight": linear(512, hidden, quant=TRUNK),
            "attn_v.weight": linear(512, hidden, quant=TRUNK),
            "attn_output.weight": linear(hidden, heads * 256, quant=TRUNK, muted_rows=True),
            "attn_q_norm.weight": full(256, 2),
            "attn_k_norm.weight": full(256, 1),
        }

    def _delta_rule(self, dice: Dice) -> Tensors:
        hidden, heads, inner = self.hidden, self.delta_heads, self.delta_heads * 128
        return {
            "attn_qkv.weight": linear(4096 + inner, hidden, quant=TRUNK),
            "attn_gate.weight": linear(inner, hidden, quant=TRUNK),
            "ssm_conv1d.weight": dice.normal(4096 + inner, 4, rms=0.5),
            "ssm_dt.bias": full(heads, 0),
            "ssm_a": -dice.uniform(heads, 0.02, 1),
            "ssm_alpha.weight": dice.normal(heads, hidden, rms=hidden**-0.5),
            "ssm_beta.weight": dice.normal(heads, hidden, rms=hidden**-0.5),
            "ssm_norm.weight": full(128, 1),
            "ssm_out.weight": linear(hidden, inner, quant=TRUNK, gain=0.3, muted_rows=True),
        }


SIZE_35B = Size(layers=40, hidden=2048, heads=16, experts=256, experts_per_token=8, width=512)
SIZE_397B = Size(layers=60, hidden=4096, heads=32, experts=512, experts_per_token=10, width=1024)
