"""Llama 3.2, with its scaled RoPE and its tied head."""

from tests.families import options
from tests.families.common import DECODER
from tests.families.family import Family

DENSE = Family(
    text_config=DECODER | {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 3,
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20, "intermediate_size": 53,
        "attention_bias": False, "mlp_bias": False, "pretraining_tp": 1,
        "tie_word_embeddings": True, "rope_theta": 500.0,
        # Of ten pairs, two keep their frequency, two are blended, and the rest are slowed.
        "rope_scaling": options.LLAMA_3 | {"factor": 6.0, "low_freq_factor": 1.2},
    },
    for_quantizing={
        "hidden_size": 256, "num_attention_heads": 4, "head_dim": 64, "intermediate_size": 512,
    },
    for_saving={"tie_word_embeddings": False, "rope_scaling": None},
    gguf_layouts={"plain": [], "fused": ["--fuse-qkv"]},
    sampling=(0.6, 0.9, 0, 0),
    options=options.Options(
        honoured=[
            *options.WITH_YARN,
            *options.scaled(None, options.LLAMA_3 | {"high_freq_factor": 1.0}),
            {"original_max_position_embeddings": 32},
            {"tie_word_embeddings": False},
        ],
        refused=[
            *options.scaled(options.LINEAR), options.GELU, options.BIASED, {"mlp_bias": True},
        ],
        unknown_to_transformers=[options.WINDOW, {"rope_interleaved": True}],
    ),
)  # fmt: skip
