"""DeepSeek V4.1, which transformers lacks. From position 21 on, its later indexers are limited."""

from tests.families import deepseek_v4, options
from tests.families.common import BIAS_DRAW, YARN
from tests.families.family import Family, text_config_of

_V4 = deepseek_v4.FLASH
_UNUSED = ("architectures", "num_hash_layers")
WITHOUT_ENGRAM = {"engram_layer_ids": [], "engram_num_embeddings": []}


def _shapes(config):
    width, streams = config["hidden_size"], config["hc_mult"]
    shapes = dict.fromkeys(("embed.weight", "head.weight"), (config["vocab_size"], width))
    shapes["norm.weight"] = (width,)
    tables = dict(zip(config["engram_layer_ids"], config["engram_num_embeddings"], strict=True))
    for index in range(config["num_hidden_layers"]):
        layer = {f"attn.{n}": shape for n, shape in _attention(config, index).items()}
        layer |= {f"ffn.{n}": shape for n, shape in _experts(config).items()}
        for part in ("attn", "ffn"):
            scores = (2 + streams) * streams
            layer |= {f"hc_{part}_fn": (scores, streams * width), f"hc_{part}_base": (scores,)}
            layer |= {f"hc_{part}_scale": (3,), f"{part}_norm.weight": (width,)}
        if index in tables:
            size = config["engram_head_dim"]
            heads = (config["engram_max_ngram_size"] - 1) * config["engram_n_heads"]
            layer["engram.embed.weight"] = (tables[index], size)
            layer["engram.wkv.weight"] = ((streams + 1) * width, heads * size)
            layer |= dict.fromkeys(("engram.q_weight", "engram.k_weight"), (streams, width))
        shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
    return shapes


def _attention(config, index):
    width, heads, size = config["hidden_size"], config["num_attention_heads"], config["head_dim"]
    rank, groups, index_size = config["q_lora_rank"], config["o_groups"], config["index_head_dim"]
    narrow = groups * config["o_lora_rank"]
    modules = {
        "wq_a": (rank, width), "q_norm": (rank,), "wq_b": (heads * size, rank),
        "wkv": (size, width), "kv_norm": (size,),
        "wo_a": (narrow, heads * size // groups), "wo_b": (width, narrow),
    }  # fmt: skip
    if index in config["kv_source_layer_ids"]:
        modules |= {"compressor.wkv": (size, width), "compressor.norm": (size,)}
        modules |= {"indexer.wk": (index_size, size), "indexer.k_norm": (index_size,)}
        if config["compress_ratios"][index] > 1:
            modules["compressor.wgate"] = (size, width)
    if index in config["index_source_layer_ids"]:
        modules["indexer.wq_b"] = (config["index_n_heads"] * index_size, rank)
        modules["indexer.weights_proj"] = (config["index_n_heads"], width)
    return {f"{name}.weight": shape for name, shape in modules.items()} | {"attn_sink": (heads,)}


def _experts(config):
    width, hidden, count = (
        config[key] for key in ("hidden_size", "moe_intermediate_size", "n_routed_experts")
    )
    matrices = {"w1": (hidden, width), "w2": (width, hidden), "w3": (hidden, width)}
    experts = ["shared_experts", *(f"experts.{index}" for index in range(count))]
    shapes = {f"{one}.{n}.weight": shape for one in experts for n, shape in matrices.items()}
    return shapes | {"gate.weight": (count, width), "gate.bias": (count,), "gate.bias_vl": (count,)}


def _other_parts(shapes, config):
    """One tensor each of the vision tower, of what joins it to the text, and of the draft model."""
    names = ("vision.norm.weight", "aligner.w2.bias", "image_newline", "mtp.0.main_norm.weight")
    return dict.fromkeys(names, (config["hidden_size"],))


FLASH = Family(
    outer_config={"architectures": ["DeepseekV41ForCausalLM"], "model_type": "deepseek_v41"},
    text_config={key: value for key, value in _V4.text_config.items() if key not in _UNUSED} | {
        "model_type": "deepseek_v41_text",
        # llama.cpp takes these three to be the release's.
        "hc_mult": 4, "rope_scaling": YARN | {"rope_type": "yarn", "beta_fast": 32, "beta_slow": 1},
        # Each ratio has a layer that stores, one that selects anew, and one that does neither.
        "num_hidden_layers": 7, "compress_ratios": [0, 2, 2, 2, 1, 1, 1, 0],
        "kv_source_layer_ids": [1, 4], "index_source_layer_ids": [1, 3, 4, 5], "index_topk": 6,
        "candidate_source_layer_id": 4, "candidate_topk_blocks": 7, "candidate_block_size": 3,
        "engram_layer_ids": [1, 3], "engram_max_ngram_size": 4, "engram_n_heads": 2,
        "engram_head_dim": 10, "engram_vocab_size": 50, "engram_num_embeddings": [384, 552],
        "engram_compressed_vocab_size": 231,
        "engram_pad_token_id": 70,  # a small letter, whose class is that of its capital
        "dspark_block_size": 5, "dspark_target_layer_ids": [5, 6],
    },
    for_quantizing=_V4.for_quantizing | {
        "num_hidden_layers": 3, "compress_ratios": [0, 2, 1, 0],
        "kv_source_layer_ids": [1, 2], "index_source_layer_ids": [1, 2],
        "candidate_source_layer_id": 2, "candidate_topk_blocks": 600,
        "engram_layer_ids": [1, 2], "engram_head_dim": 128,
    },
    shapes=lambda config: _shapes(text_config_of(config)),
    draws={
        "gate.bias": BIAS_DRAW["e_score_correction_bias"], "attn_sink": (2, 1.5), "base": (0, 1),
        "engram.embed.weight": (0, 1), "q_weight": (1, 0.3), "k_weight": (1, 0.3),
    },
    gguf_layouts={"plain": ["--float-experts"]},
    saved_to_gguf=None,
    extra_shapes=_other_parts,
    in_float32=("_fn", "_base", "_scale", "attn_sink", "gate.bias", "gate.bias_vl"),
    sampling=(1, 1, 0, 0),
    options=options.Options(
        honoured=[
            WITHOUT_ENGRAM,
            {"engram_layer_ids": [0, 6], "engram_max_ngram_size": 3, "engram_n_heads": 3},
            {"candidate_source_layer_id": -1, "kv_source_layer_ids": [1, 4, 5]},
        ],
        unknown_to_transformers=[
            options.UNNORMED, options.BIASED, options.GELU, {"scoring_func": "sigmoid"},
            {"gate_temp": 2.0}, {"num_hash_layers": 1}, {"num_experts_per_tok": 1},
            {"compress_ratios": [0, 4, 4, 4, 1, 1, 1]},
            {"kv_source_layer_ids": [1]}, {"kv_source_layer_ids": [4, 1]},
            {"index_source_layer_ids": [3, 4, 5]}, {"index_source_layer_ids": [0, 1, 4]},
            {"candidate_source_layer_id": 3}, {"candidate_topk_blocks": 2},
            {"engram_layer_ids": [1, 7]}, {"engram_compressed_vocab_size": 230},
            {"engram_pad_token_id": 3},
        ],
    ),
)  # fmt: skip
