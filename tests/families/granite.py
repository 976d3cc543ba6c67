"""Granite MoE, with a constant scale at each joint."""

from tests.families.common import DECODER
from tests.families.family import Family
from tests.families.releases import renamed

_NAMES = {
    r"experts\.gate_up_proj": "input_linear.weight",
    r"experts\.down_proj": "output_linear.weight",
    r"router\.weight": "router.layer.weight",
}

MOE = Family(
    text_config=DECODER | {
        "architectures": ["GraniteMoeForCausalLM"], "model_type": "granitemoe",
        "num_hidden_layers": 3, "num_attention_heads": 6, "num_key_value_heads": 2,
        "attention_bias": False, "rope_theta": 500.0, "rope_scaling": None,
        "intermediate_size": 37, "num_local_experts": 7, "num_experts_per_tok": 3,
        "embedding_multiplier": 3.0, "attention_multiplier": 0.4, "residual_multiplier": 0.6,
        "logits_scaling": 1.7, "tie_word_embeddings": True,
    },
    for_quantizing={
        "hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4,
        "attention_multiplier": 0.1, "num_local_experts": 3,
    },
    for_saving={"tie_word_embeddings": False},
    as_released=lambda tensors: renamed(tensors, _NAMES),
    sampling=(0.7, 1, 0, 0),  # Ouzel's own, as IBM recommends none
)  # fmt: skip
