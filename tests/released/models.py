"""The models that the first release ran when it wrote the files."""

import json
from hashlib import shake_128

import numpy as np

from tests import tiny

_CONFIG = {
    "architectures": ["GraniteMoeForCausalLM"], "model_type": "granitemoe", "vocab_size": 257,
    "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4,
    "num_key_value_heads": 1, "num_local_experts": 4, "num_experts_per_tok": 2,
    "max_position_embeddings": 2048, "embedding_multiplier": 3.0, "attention_multiplier": 0.4,
    "residual_multiplier": 0.6, "logits_scaling": 1.7, "rms_norm_eps": 0.001, "rope_theta": 500.0,
    "tie_word_embeddings": True, "eos_token_id": 256,
}  # fmt: skip
_SHAPES = {
    "embed_tokens": (257, 32),
    "norm": (32,),
    "layers.0.input_layernorm": (32,),
    "layers.0.self_attn.q_proj": (32, 32),
    "layers.0.self_attn.k_proj": (8, 32),
    "layers.0.self_attn.v_proj": (8, 32),
    "layers.0.self_attn.o_proj": (32, 32),
    "layers.0.post_attention_layernorm": (32,),
    "layers.0.block_sparse_moe.router.layer": (4, 32),
    "layers.0.block_sparse_moe.input_linear": (4, 32, 32),
    "layers.0.block_sparse_moe.output_linear": (4, 32, 16),
}
_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}assistant: "


def write_fixed_folder(folder):
    """A checkpoint with the same bytes under any version of any library.

    Stored jobs and prompt caches hold digests of these bytes, so they must never change.
    """
    header, weights = {}, b""
    for name, shape in _SHAPES.items():
        codes = np.frombuffer(shake_128(name.encode()).digest(int(np.prod(shape))), np.int8)
        data = (codes / 256 + (len(shape) == 1)).astype("<f4").tobytes()
        offsets = [len(weights), len(weights) + len(data)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        weights += data
    text = json.dumps(header).encode().ljust(2040)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + weights)

    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    switches = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocabulary = {text: index for index, text in enumerate(tiny.ALPHABET)}
    documents = {
        "config.json": _CONFIG,
        "generation_config.json": {"eos_token_id": 256, "temperature": 0.9},
        "tokenizer_config.json": {"chat_template": _TEMPLATE},
        "tokenizer.json": {
            "added_tokens": [{"id": 256, "content": "<|end|>", "special": True, **switches}],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
    }
    for name, document in documents.items():
        (folder / name).write_bytes(json.dumps(document).encode())
    return folder
