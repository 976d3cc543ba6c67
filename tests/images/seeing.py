"""Tiny seeded models with towers, in each format, and transformers' answers for them."""

import json
import shutil
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tokenizers

from tests import tiny
from tests.families import folders, gemma4, llama, llama_cpp, mlx_folders, qwen3_5, qwen4_exp
from tests.families.family import Family
from tests.families.shards import Entry, read_shards, write_shards

_START, _PLACEHOLDER, _END = range(tiny.VOCABULARY, tiny.VOCABULARY + 3)
_VOCABULARY = tiny.VOCABULARY + 3
_PATCH = 4
_HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


class Seeing(NamedTuple):
    family: Family
    tokens: tuple[str, str, str]  # the start of an image, its placeholder and its end
    in_template: str
    image_tokens: int
    processor: str  # its class in transformers
    settings: dict  # of that


def _with_tower(family, vision_config, **outer):
    outer = (family.outer_config or {}) | outer | {"image_token_id": _PLACEHOLDER}
    outer["vision_config"] = outer.get("vision_config", {}) | vision_config | {"patch_size": _PATCH}
    text_config = family.text_config | family.for_llama_cpp | {"vocab_size": _VOCABULARY}
    return replace(family, outer_config=outer, text_config=text_config)


def _qwen(family):
    tower = {
        "depth": 2, "hidden_size": 36, "intermediate_size": 43, "num_heads": 3,
        "num_position_embeddings": 49, "spatial_merge_size": 2, "temporal_patch_size": 2,
    }  # fmt: skip
    ids = {"vision_start_token_id": _START, "vision_end_token_id": _END}
    tokens = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
    size = {"shortest_edge": 64 * 64, "longest_edge": 100 * 64}
    settings = _HALVES | {"patch_size": _PATCH, "size": size}
    family = _with_tower(family, tower, **ids)
    return Seeing(family, tokens, "".join(tokens), 100, "Qwen2VLImageProcessorPil", settings)


_GEMMA_TOWER = {
    "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 43, "num_attention_heads": 4,
    "num_key_value_heads": 4, "head_dim": 16, "global_head_dim": 16,
    "position_embedding_size": 90, "pooling_kernel_size": 3,
}  # fmt: skip
_SMOL_TOWER = {
    "num_hidden_layers": 2, "hidden_size": 36, "intermediate_size": 43, "num_attention_heads": 3,
    "image_size": 24, "layer_norm_eps": 1e-3,
}  # fmt: skip
_SMOL_OUTER = {
    "architectures": ["Idefics3ForConditionalGeneration"], "model_type": "idefics3",
    "scale_factor": 2, "tie_word_embeddings": False,
}  # fmt: skip
_UNTIED = replace(llama.DENSE, text_config=llama.DENSE.text_config | {"tie_word_embeddings": False})

MODELS = {
    # An image has more tokens than a window, of 40.
    "gemma4": Seeing(
        _with_tower(gemma4.MOE, _GEMMA_TOWER, boi_token_id=_START, eoi_token_id=_END),
        ("<|image>", "<|image|>", "<image|>"), "<|image|>", 70,
        "Gemma4ImageProcessorPil", {"patch_size": _PATCH, "max_soft_tokens": 70},
    ),
    "qwen3_5": _qwen(qwen3_5.MOE),
    "qwen4_exp": _qwen(qwen4_exp.FLASH_NEXT),
    "smolvlm": Seeing(
        _with_tower(_UNTIED, _SMOL_TOWER, **_SMOL_OUTER),
        ("<fake_token_around_image>", "<image>", "<global-img>"), "<image>", 45,
        "Idefics3ImageProcessorPil",
        _HALVES | {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 24}},
    ),
}  # fmt: skip


def write_folder(folder, name):
    model = MODELS[name]
    folders.write_published(folder, model.family, "float32")
    description = json.loads((folder / "tokenizer.json").read_text())
    description["model"]["vocab"] |= {text: id for id, text in enumerate(model.tokens, _START)}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(list(model.tokens))
    tokenizer.save(str(folder / "tokenizer.json"))

    parts = (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
        f"{{{{ part.text if part.type == 'text' else '{model.in_template}' }}}}"
        "{% endfor %}{% endif %}"
    )
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["chat_template"] = tiny.TEMPLATE.replace("{{ m.content }}", parts)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "preprocessor_config.json").write_text(json.dumps(_HALVES | model.settings))
    return folder


def write_gguf(peer, folder, name):
    """The model's file, in a new folder with its mmproj file."""
    options, target = MODELS[name].family.gguf_layouts["plain"], folder.with_name("gguf")
    target.mkdir()
    llama_cpp.convert(peer, folder, ["--mmproj"]).rename(target / "mmproj-F32.gguf")
    return llama_cpp.convert(peer, folder, options).rename(target / "tiny-F32.gguf")


def write_mlx(folder, name):
    """As mlx-vlm saves it. mlx-lm converts the language model alike, but leaves the tower out."""
    target, entries = folder.with_name("mlx"), read_shards(folder)
    if name in ("gemma4", "qwen3_5"):
        folders.write_config(folder, folders.read_config(folder) | {"vocab_size": _VOCABULARY})
        kept = read_shards(mlx_folders.convert(folder, target, "float32"))
        entries = kept | {key: entry for key, entry in entries.items() if "vis" in key}
    shutil.copytree(folder, target, dirs_exist_ok=True)

    renamed = {}
    for key, entry in entries.items():
        key = key.replace("model.language_model.", "language_model.model.")
        key = key.removeprefix("model.").replace("visual.", "vision_tower.")
        key = key.replace("text_model.", "language_model.")
        if len(entry.shape) > 3:  # a convolution, whose channel goes last
            kernel = np.moveaxis(np.frombuffer(entry.data, "f4").reshape(entry.shape), 1, -1)
            entry = Entry("F32", kernel.shape, kernel.tobytes())
        renamed[f"language_model.{key}" if key.startswith("lm_head") else key] = entry
    write_shards(target, renamed, writer="mlx")
    return target


def transformers_logits(folder, name, messages, answer):
    """The prompt's ids, and the logits before each of the answer's tokens, from one pass."""
    import torch
    import transformers

    model = MODELS[name]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    lists = [m["content"] for m in messages if isinstance(m["content"], list)]
    images = [part["image"] for parts in lists for part in parts if "image" in part]
    resizer = getattr(transformers, model.processor)(**model.settings)
    if name == "smolvlm":
        processor = transformers.Idefics3Processor(resizer, tokenizer, image_seq_len=9)
        inputs = dict(processor(text=text, images=images, return_tensors="pt"))
        del inputs["attention_mask"]
        ids = inputs.pop("input_ids")[0].tolist()
    else:  # these processors need torchvision, for videos
        inputs = dict(resizer(images, return_tensors="pt"))
        grids = inputs.get("image_grid_thw")
        counts = inputs.pop("num_soft_tokens_per_image") if grids is None else grids.prod(1) // 4
        (start, placeholder, end), (text, *rest) = model.tokens, text.split(model.in_template)
        for count, after in zip(counts, rest, strict=True):
            text += start + placeholder * int(count) + end + after
        ids = tokenizer.encode(text)

    whole = torch.tensor([ids + answer[:-1]])
    if name != "smolvlm":
        inputs["mm_token_type_ids"] = (whole == _PLACEHOLDER).long()
    with torch.no_grad():
        logits = folders.load_in_transformers(folder)(input_ids=whole, **inputs).logits
    return ids, logits[0, len(ids) - 1 :].numpy()
