"""DeepSeek V4: a window beside compressed positions, hyper-connections, and routing by table."""

from tests.families import options
from tests.families.common import BIAS_DRAW, DECODER, YARN
from tests.families.family import Family
from tests.families.releases import experts_apart, last_layer, renamed

_NAMES = {
    r"^model\.": "", r"^embed_tokens": "embed", r"^lm_head": "head", r"hc_head\.hc_": "hc_head_",
    r"\.(attn|ffn)_hc\.": r".hc_\1_",
    "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
    "self_attn": "attn", r"\.mlp\.": ".ffn.", "sinks": "attn_sink",
    r"compressor\.indexer\.(scorer\.)?(weights_proj|q_b_proj)": r"indexer.\2",
    r"compressor\.indexer": "indexer.compressor",
    r"compressor\.kv_norm": "compressor.norm", r"compressor\.gate_proj": "compressor.wgate",
    "position_bias": "ape", "q_a_norm": "q_norm", r"\.(q_a|q_b|kv|o_a|o_b)_proj": r".w\1",
    "gate_proj": "w1", "down_proj": "w2", "up_proj": "w3", "e_score_correction_bias": "bias",
}  # fmt: skip


def _multi_token_layer(shapes, config):
    """A layer that only slides, between projections of its own and a head for its streams."""
    if not config["num_nextn_predict_layers"]:
        return {}
    width = config["hidden_size"]
    layer = {n: s for n, s in last_layer(shapes, "self_attn").items() if "compressor" not in n}
    layer |= {n.removeprefix("model."): s for n, s in shapes.items() if "hc_head" in n}
    layer |= {f"{name}.weight": (width,) for name in ("enorm", "hnorm", "norm")}
    layer |= {f"{name}.weight": (width, width) for name in ("e_proj", "h_proj")}
    return {f"mtp.0.{name}": shape for name, shape in layer.items()}


FLASH = Family(
    text_config=DECODER | {
        "architectures": ["DeepseekV4ForCausalLM"], "model_type": "deepseek_v4",
        "num_hidden_layers": 4, "num_nextn_predict_layers": 1, "compress_ratios": [0, 4, 128, 4, 0],
        "hc_mult": 3, "hc_sinkhorn_iters": 4, "hc_eps": 1e-2,
        "num_attention_heads": 6, "num_key_value_heads": 1, "attention_bias": False,
        "head_dim": 24, "qk_rope_head_dim": 12, "sliding_window": 21,
        "q_lora_rank": 29, "o_groups": 3, "o_lora_rank": 17,
        "rope_theta": 300, "compress_rope_theta": 900, "rope_scaling": YARN | {"type": "yarn"},
        # With fewer heads, ReLU would leave several positions tied at a score of 0.
        "index_n_heads": 17, "index_head_dim": 18, "index_topk": 11,
        "num_hash_layers": 2, "n_routed_experts": 7, "n_shared_experts": 1,
        "num_experts_per_tok": 3, "moe_intermediate_size": 37, "swiglu_limit": 1.2,
        "scoring_func": "sqrtsoftplus", "topk_method": "noaux_tc", "norm_topk_prob": True,
        "routed_scaling_factor": 1.7,
    },
    for_quantizing={
        "hidden_size": 256, "num_attention_heads": 4, "head_dim": 128, "qk_rope_head_dim": 32,
        "q_lora_rank": 256, "o_groups": 2, "o_lora_rank": 128,
        "index_n_heads": 4, "index_head_dim": 64, "index_topk": 512,
        "n_routed_experts": 3, "moe_intermediate_size": 256,
    },
    draws=BIAS_DRAW | {"sinks": (2, 1.5), "base": (0, 1), "position_bias": (0, 1)},
    gguf_layouts={"plain": ["--float-experts"]},
    saved_to_gguf=None,
    extra_shapes=_multi_token_layer,
    as_released=lambda tensors: renamed(experts_apart(tensors), _NAMES),
    in_float32=("_fn", "_base", "_scale", "attn_sink", "ape", "gate.bias"),
    sampling=(1, 1, 0, 0),
    options=options.Options(
        honoured=[
            *options.scaled(*(y for y in options.YARNS if not {"mscale", "truncate"} & set(y))),
            options.TIED,
            {"rope_scaling": None},
            {"num_hash_layers": 0},
            {"mlp_layer_types": ["moe", "hash_moe", "moe", "moe"]},
            {"compress_ratios": [128, 128, 0, 4, 0]},
            {"layer_types": 2 * ["compressed_sparse_attention", "sliding_attention"]},
            {"compress_rates": {
                "compressed_sparse_attention": 3, "heavily_compressed_attention": 20,
            }},
            {"compress_rate_csa": 8}, {"compress_rate_hca": 16},
            {"partial_rotary_factor": 0.25},
            {"hc_sinkhorn_iters": 1}, {"hc_mult": 1},
        ],
        refused=[
            *options.WITH_OTHER_SCALINGS, options.GELU,
            {"mlp_bias": True}, {"scoring_func": "sigmoid"},
        ],
        unknown_to_transformers=[
            options.UNNORMED, options.BIASED, {"topk_method": "greedy"}, {"num_key_value_heads": 2},
            {"rope_scaling": options.YARN | {"truncate": False}},
            {"rope_scaling": options.YARN | {"mscale": 1.3}},
            {"rope_scaling": options.YARN | {"mscale_all_dim": 0.6}},
        ],
    ),
)  # fmt: skip
