"""gpt-oss, with attention sinks, a bias on every projection, and a clamped activation."""

from tests.families import options
from tests.families.common import DECODER, YARN
from tests.families.family import Family

MOE = Family(
    text_config=DECODER | {
        "architectures": ["GptOssForCausalLM"], "model_type": "gpt_oss", "pad_token_id": 0,
        "num_hidden_layers": 4, "layer_types": 2 * ["sliding_attention", "full_attention"],
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 14, "attention_bias": True,
        "sliding_window": 40, "initial_context_length": 256, "rope_theta": 500,
        "rope_scaling": YARN | {"rope_type": "yarn", "truncate": False},
        "intermediate_size": 37, "num_local_experts": 7, "swiglu_limit": 4.5,
        "num_experts_per_tok": 3, "experts_per_token": 3,
    },
    # Like the real 2880, these are whole blocks of 32, but not of 256.
    for_quantizing={
        "hidden_size": 96, "intermediate_size": 160, "num_attention_heads": 4, "head_dim": 64,
        "num_local_experts": 3,
    },
    for_llama_cpp={"swiglu_limit": 7.0},  # GGUF has no key for it
    draws={
        "gate_up_proj": (0, 0.45),  # gates often pass even a limit of 7
        "down_proj": (0, 0.02),
        "sinks": (2, 1.5),  # some take most of a head's attention
        "bias": (0, 0.3),
    },
    sampling=(1, 1, 0, 0),
    options=options.Options(
        honoured=[
            *options.WITH_YARN, options.TIED,
            {"rope_scaling": {"rope_type": "default"}},
            {"attention_bias": False},
            {"swiglu_alpha": 1.0},
            {"layer_types": ["full_attention", *3 * ["sliding_attention"]]},
        ],
        refused=[
            *options.WITH_OTHER_SCALINGS,
            {"rope_scaling": None},  # which stands for the real model's YaRN
        ],
    ),
)  # fmt: skip
