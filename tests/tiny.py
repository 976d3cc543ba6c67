"""Tiny seeded Granite models, as a transformers folder and as GGUF."""

import json
from functools import lru_cache

import gguf
import numpy as np
import tokenizers

from ouzel.formats import WEIGHT_TYPES

VOCABULARY = 260  # the bytes, three special tokens, and one merge
SPECIAL_TOKENS = ["<|end|>", "<|role|>", "<|text|>"]
END = 256
TEMPLATE = (
    "{% for m in messages %}<|role|>{{ m.role }}<|text|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|role|>assistant<|text|>{% endif %}"
)
ALPHABET = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
# Of random codes: the mean where a minimum is subtracted, and else a weight under the scale 1.
MIDDLE_CODES = {"Q2_K": 1.5, "Q4_K": 7.5, "Q5_K": 15.5}
TYPICAL_WEIGHTS = {
    "Q3_K": 40, "Q6_K": 1000, "IQ4_NL": 70, "IQ4_XS": 1200, "IQ3_XXS": 150, "IQ3_S": 140,
    "IQ2_XXS": 50, "IQ2_XS": 50, "IQ2_S": 50, "IQ1_S": 7, "IQ1_M": 7, "Q2_0": 1.2,
    "NVFP4": 3,
}  # fmt: skip
# Those that the gguf package can write, and that every back end runs.
MIXED_TYPES = [name for name in WEIGHT_TYPES if name not in ("Q2_0", "NVFP4")]
_WIDTH = 256  # of a GGUF model


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=count).tolist()


def transformers_model(**changes):
    """Awkward sizes, and every parameter random."""
    import torch
    import transformers

    config = {
        "vocab_size": VOCABULARY, "hidden_size": 60, "intermediate_size": 37,
        "num_hidden_layers": 3, "num_attention_heads": 6, "num_key_value_heads": 2,
        "num_local_experts": 7, "num_experts_per_tok": 3, "max_position_embeddings": 2048,
        "embedding_multiplier": 3.0, "attention_multiplier": 0.4, "residual_multiplier": 0.6,
        "logits_scaling": 1.7, "rms_norm_eps": 1e-3, "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
        "bos_token_id": END, "eos_token_id": END, "experts_implementation": "eager",
    } | changes  # fmt: skip
    torch.manual_seed(0)
    model = transformers.GraniteMoeForCausalLM(transformers.GraniteMoeConfig(**config))
    for parameter in model.parameters():
        mean, spread = (1, 0.3) if parameter.ndim == 1 else (0, parameter.shape[-1] ** -0.5)
        torch.nn.init.normal_(parameter, mean, spread)
    return model.eval()


def transformers_logits(model, ids):
    import torch

    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].numpy()


def write_folder(folder, model, **options):
    model.save_pretrained(folder, **options)
    vocabulary = {text: index for index, text in enumerate(ALPHABET)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    return folder


def random_weights(type_name, shape, rng):
    """The bytes of weights of about unit gain, as [..., bytes of a row]."""
    if type_name not in MIDDLE_CODES | TYPICAL_WEIGHTS:
        values = rng.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)
        return gguf.quants.quantize(values, gguf.GGMLQuantizationType[type_name]).view(np.uint8)
    # The package cannot write these, so take random codes under small scales.
    values, size = WEIGHT_TYPES[type_name].block_values, WEIGHT_TYPES[type_name].block_bytes
    blocks = rng.integers(256, size=(*shape[:-1], shape[-1] // values, size), dtype=np.uint8)
    scale = rng.uniform(0.5, 1, blocks.shape[:-1]) * shape[-1] ** -0.5
    if type_name in MIDDLE_CODES:
        scale /= 6 if type_name == "Q2_K" else 25
        write_scales(type_name, blocks, scale / MIDDLE_CODES[type_name], scale)
    else:
        write_scales(type_name, blocks, scale / TYPICAL_WEIGHTS[type_name])
    return blocks.reshape(*shape[:-1], -1)


def gguf_values(type_name, data):
    """As the gguf package decodes them. It has no Q2_0, which is also tested against llama.cpp."""
    if type_name != "Q2_0":
        return gguf.quants.dequantize(data, gguf.GGMLQuantizationType[type_name])
    blocks = data.reshape(-1, 18)
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32)
    values = (bits[:, ::2] + 2 * bits[:, 1::2] - 1) * blocks[:, :2].view(np.float16)
    return values.reshape(*data.shape[:-1], -1)


def write_scales(type_name, blocks, scale, minimum=1):
    """Into blocks of any quantized type, as [..., bytes of a block]."""
    if type_name == "MXFP4":
        blocks[..., 0] = 128 + np.log2(scale)
    elif type_name == "NVFP4":  # E4M3s, each up to an octave larger
        blocks[..., :4] = blocks[..., :4] % 8 + np.maximum(0, 56 + 8 * np.log2(scale))[..., None]
    elif type_name == "IQ1_M":  # a nibble at a time
        bits = np.asarray(scale, np.float16).view(np.uint16)[..., None]
        blocks[..., 49::2] = blocks[..., 49::2] & 15 | (bits >> np.arange(0, 16, 4) & 15) << 4
    else:
        halves = blocks.view(np.float16)
        first = {"Q2_K": -2, "Q3_K": -1, "Q6_K": -1}.get(type_name, 0)
        halves[..., first] = scale
        if type_name in (*MIDDLE_CODES, "Q4_1", "Q5_1"):
            halves[..., first + 1] = minimum


@lru_cache(maxsize=16)
def _random_tensors(types, layers, experts, tied):
    """Drawing and quantizing them takes far longer than writing them."""
    rng, width, tensors = np.random.default_rng(0), _WIDTH, {}

    def add(name, *shape):
        if len(shape) == 1:
            tensors[f"{name}.weight"] = ("F32", rng.normal(1, 0.3, shape).astype(np.float32))
        else:
            kind = types[len(tensors) % len(types)]
            tensors[f"{name}.weight"] = (kind, random_weights(kind, shape, rng))

    add("token_embd", VOCABULARY, width)
    add("output_norm", width)
    if not tied:
        add("output", VOCABULARY, width)
    for i in range(layers):
        for name, shape in {
            "attn_norm": (), "attn_q": (width,), "attn_k": (128,), "attn_v": (128,),
            "attn_output": (width,), "ffn_norm": (), "ffn_gate_inp": (experts,),
            "ffn_gate_exps": (experts, 256), "ffn_up_exps": (experts, 256),
            "ffn_down_exps": (experts, width),
        }.items():  # fmt: skip
            add(f"blk.{i}.{name}", *shape, width)
    return tensors


def write_gguf(path, types, *, layers=3, experts=8, tied=True, keys=None, edit=None, split=0):
    """Matrices take their types from `types` in turn. `edit` may change the dict of tensors."""
    tensors = _random_tensors(tuple(types), layers, experts, tied)
    if edit:
        tensors = {name: (kind, data.copy()) for name, (kind, data) in tensors.items()}
        edit(tensors)

    settings = {
        "block_count": layers, "context_length": 8192, "embedding_length": _WIDTH,
        "attention.head_count": 4, "attention.head_count_kv": 2, "attention.scale": 0.2,
        "attention.layer_norm_rms_epsilon": 1e-5, "expert_used_count": 3, "embedding_scale": 2.0,
        "residual_scale": 0.7, "logit_scale": 0.5,
    }  # fmt: skip
    metadata = {f"granitemoe.{key}": value for key, value in settings.items()} | {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": [*ALPHABET, *SPECIAL_TOKENS, "~~"],
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.token_type": [1] * 256 + [3] * 3 + [1],
        "tokenizer.ggml.eos_token_id": END,
        "tokenizer.chat_template": TEMPLATE,
    }
    metadata |= keys or {}
    architecture = metadata.pop("general.architecture", "granitemoe")
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split)
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (kind, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return min(path.parent.glob(f"{path.stem}*.gguf"))


def write_with_tokens(path, specials, template, keys=None):
    """A model of one layer, in which a token is a byte or a special token."""

    def widen(tensors):
        rows = random_weights("F32", (257 + len(specials), 256), np.random.default_rng(0))
        tensors["token_embd.weight"] = ("F32", rows.view(np.float32))

    text_keys = {
        "tokenizer.ggml.tokens": [*ALPHABET, *specials, "~~"],
        "tokenizer.ggml.token_type": [1] * 256 + [4] * len(specials) + [1],
        "tokenizer.chat_template": template,
    }
    return write_gguf(path, ["Q8_0"], layers=1, keys=text_keys | (keys or {}), edit=widen)
