"""Kimi K3, which transformers lacks. Its tensors are listed here, and llama.cpp is its oracle."""

from tests.families import common
from tests.families.family import Family, text_config_of

_LINEAR = {
    "full_attn_layers": [3, 5], "kda_layers": [1, 2, 4], "num_heads": 5, "head_dim": 24,
    "short_conv_kernel_size": 4, "gate_lower_bound": -3.0, "use_full_rank_gate": True,
}  # fmt: skip


def _shapes(config):
    text = text_config_of(config)
    width, table = text["hidden_size"], (text["vocab_size"], text["hidden_size"])
    shapes = {"lm_head.weight": table, "model.embed_tokens.weight": table}
    shapes |= {"model.norm.weight": (width,), **_query("model.output_attn_res", width)}
    for index in range(text["num_hidden_layers"]):
        is_linear = index + 1 in text["linear_attn_config"]["kda_layers"]
        layer = _within("self_attn", _delta(text) if is_linear else _latent(text))
        if index < text["first_k_dense_replace"]:
            layer |= _within("mlp", _mlp(width, text["intermediate_size"]))
        else:
            layer |= _within("block_sparse_moe", _experts(text))
        layer |= _query("self_attention_res", width) | _query("mlp_res", width)
        layer |= {f"{norm}_layernorm.weight": (width,) for norm in ("input", "post_attention")}
        shapes |= _within(f"model.layers.{index}", layer)
    return _within("language_model", shapes)


def _within(module, shapes):
    return {f"{module}.{name}": shape for name, shape in shapes.items()}


def _weights(**shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _query(name, width):
    return {f"{name}_proj.weight": (1, width), f"{name}_norm.weight": (width,)}


def _mlp(width, inner):
    return _weights(gate_proj=(inner, width), up_proj=(inner, width), down_proj=(width, inner))


def _delta(text):
    """A_log is padded to the size of a head."""
    linear, width = text["linear_attn_config"], text["hidden_size"]
    heads, size = linear["num_heads"], linear["head_dim"]
    inner, taps = heads * size, linear["short_conv_kernel_size"]
    return {"A_log": (size,), "dt_bias": (inner,)} | _weights(
        **{f"{part}_proj": (inner, width) for part in "qkvg"},
        **{f"{part}_conv1d": (inner, 1, taps) for part in "qkv"},
        f_a_proj=(size, width),
        f_b_proj=(inner, size),
        b_proj=(heads, width),
        o_norm=(size,),
        o_proj=(width, inner),
    )


def _latent(text):
    width, heads = text["hidden_size"], text["num_attention_heads"]
    own, shared, values = text["qk_nope_head_dim"], text["qk_rope_head_dim"], text["v_head_dim"]
    query_rank, rank = text["q_lora_rank"], text["kv_lora_rank"]
    return _weights(
        q_a_proj=(query_rank, width),
        q_a_layernorm=(query_rank,),
        q_b_proj=(heads * (own + shared), query_rank),
        kv_a_proj_with_mqa=(rank + shared, width),
        kv_a_layernorm=(rank,),
        kv_b_proj=(heads * (own + values), rank),
        g_proj=(heads * values, width),
        o_proj=(width, heads * values),
    )


def _experts(text):
    width, narrow = text["hidden_size"], text["routed_expert_hidden_size"]
    count, inner = text["num_experts"], text["moe_intermediate_size"]
    shapes = {"gate.e_score_correction_bias": (count,)} | _weights(
        gate=(count, width),
        routed_expert_down_proj=(narrow, width),
        routed_expert_norm=(narrow,),
        routed_expert_up_proj=(width, narrow),
    )
    expert = _weights(w1=(inner, narrow), w3=(inner, narrow), w2=(narrow, inner))
    for index in range(count):
        shapes |= _within(f"experts.{index}", expert)
    return shapes | _within("shared_experts", _mlp(width, inner * text["num_shared_experts"]))


K3 = Family(
    outer_config={
        "architectures": ["KimiK3ForConditionalGeneration"], "model_type": "kimi_k3",
        "eos_token_id": common.DECODER["eos_token_id"], "tie_word_embeddings": False,
    },
    text_config=common.DECODER | common.LATENT_ATTENTION | {
        "model_type": "kimi_linear", "num_hidden_layers": 5, "attn_res_block_size": 2,
        "linear_attn_config": _LINEAR, "mla_use_nope": True, "mla_use_output_gate": True,
        "hidden_act": "situ", "activation_situ_beta": 1.3, "activation_situ_linear_beta": 2.2,
        "first_k_dense_replace": 1, "intermediate_size": 53, "moe_intermediate_size": 37,
        "routed_expert_hidden_size": 43, "latent_moe_use_norm": True,
        "num_experts": 7, "num_experts_per_token": 3, "num_shared_experts": 2,
        "moe_router_activation_func": "sigmoid", "moe_renormalize": True, "moe_layer_freq": 1,
        "routed_scaling_factor": 1.7, "topk_method": "noaux_tc", "use_grouped_topk": True,
        "num_expert_group": 1, "topk_group": 1, "num_nextn_predict_layers": 0,
    },
    for_quantizing=common.WHOLE_LATENT_BLOCKS | {
        "hidden_size": 256, "intermediate_size": 512, "moe_intermediate_size": 256,
        "routed_expert_hidden_size": 256, "num_experts": 3, "num_hidden_layers": 3,
        "linear_attn_config": _LINEAR
        | {"full_attn_layers": [3], "kda_layers": [1, 2], "num_heads": 4, "head_dim": 64},
    },
    # llama.cpp has one epsilon for all norms, and the latents' and the keys' is 1e-6.
    for_llama_cpp={"rms_norm_eps": 1e-6},
    draws=common.BIAS_DRAW | {"A_log": (0, 0.4), "dt_bias": (-3, 2)},
    gguf_layouts={"plain": ["--raw-config"]},
    saved_to_gguf=None,
    shapes=_shapes,
    in_float32=("e_score_correction_bias", "A_log", "dt_bias"),
    sampling=(1, 0.95, 0, 0),
)  # fmt: skip
