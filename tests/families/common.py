"""Settings that several families share."""

from tests import tiny

DECODER = {
    "vocab_size": tiny.VOCABULARY, "bos_token_id": tiny.END, "eos_token_id": tiny.END,
    "max_position_embeddings": 2048, "hidden_size": 60, "hidden_act": "silu", "rms_norm_eps": 1e-3,
    "tie_word_embeddings": False, "attention_dropout": 0.0, "use_cache": True,
}  # fmt: skip

# Sigmoid scores, a bias that only picks, and shared experts, after one dense layer.
BIASED_EXPERTS = {
    "first_k_dense_replace": 1, "intermediate_size": 53, "moe_intermediate_size": 37,
    "n_routed_experts": 7, "n_shared_experts": 1, "num_experts_per_tok": 3,
    "n_group": 1, "topk_group": 1, "norm_topk_prob": True, "routed_scaling_factor": 1.7,
}  # fmt: skip
EVERY_BIASED_EXPERT = {
    "hidden_size": 256, "intermediate_size": 512, "moe_intermediate_size": 256,
    "n_routed_experts": 3, "n_group": 1, "topk_group": 1,
}  # fmt: skip
# It changes which experts are picked, and yet leaves each some tokens.
BIAS_DRAW = {"e_score_correction_bias": (0, 0.15)}

LATENT_ATTENTION = {
    "num_attention_heads": 5, "num_key_value_heads": 5, "attention_bias": False,
    "q_lora_rank": 29, "kv_lora_rank": 23,
    "qk_nope_head_dim": 14, "qk_rope_head_dim": 12, "v_head_dim": 19,
}  # fmt: skip
WHOLE_LATENT_BLOCKS = {
    "num_attention_heads": 4, "num_key_value_heads": 4, "q_lora_rank": 256, "kv_lora_rank": 128,
    "qk_nope_head_dim": 128, "qk_rope_head_dim": 32, "v_head_dim": 128,
}  # fmt: skip

# Of six pairs, one keeps its frequency, some are blended, and the rest are interpolated.
YARN = {"factor": 8.0, "original_max_position_embeddings": 256, "beta_fast": 12, "beta_slow": 2}

WITH_AND_WITHOUT_MTP = {"plain": ["--no-mtp"], "mtp": []}
