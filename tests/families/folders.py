"""Folders as transformers saves them and as they are published, and its answers for them."""

import copy
import json

import tokenizers

from tests import tiny
from tests.families.shards import Entry, write_shards


def write_text_only(folder, family, **changes):
    """`save_pretrained`, in float32. The head is tied only if the published one is not."""
    import transformers

    is_tied = not family.outer_config["tie_word_embeddings"]
    config = _parse(family.text_config | {"tie_word_embeddings": is_tied} | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    tensors = model.state_dict()
    model.load_state_dict(_draw(family, {name: t.shape for name, t in tensors.items()}))
    model.save_pretrained(folder)
    _write_tokenizer(folder)
    return folder


def write_published(folder, family, dtype="bfloat16", **changes):
    """The text model beside a vision tower, with stacked experts, in several shards."""
    import torch

    config = family.config(dtype=dtype, **changes)
    entries = {}
    for name, values in _draw(family, published_shapes(family, config)).items():
        data = values.to(getattr(torch, dtype)).flatten().view(torch.uint8).numpy().tobytes()
        entries[name] = Entry({"bfloat16": "BF16", "float32": "F32"}[dtype], values.shape, data)
    write_config(folder, config)
    write_shards(folder, entries)
    _write_tokenizer(folder)
    return folder


def published_shapes(family, config):
    """Every tensor of the release that has this config. Nothing is allocated."""
    import torch
    import transformers

    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(_parse(config))
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    if config["tie_word_embeddings"]:
        del shapes["lm_head.weight"]
    return shapes | family.extra_shapes(shapes, config["text_config"])


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def write_config(folder, config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def load_in_transformers(folder):
    """The model as transformers reads it from the files, in float32."""
    import transformers

    is_published = "text_config" in read_config(folder)
    auto = "AutoModelForImageTextToText" if is_published else "AutoModelForCausalLM"
    model, report = getattr(transformers, auto).from_pretrained(
        folder, dtype="float32", experts_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def _parse(config):
    import transformers

    return transformers.AutoConfig.for_model(**copy.deepcopy(config))  # it edits what it is given


def _draw(family, shapes):
    """Random values for every parameter and buffer: matrices of unit gain, and vectors near 1."""
    import torch

    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        usual = (1, 0.3) if len(shape) == 1 else (0, shape[-1] ** -0.5)
        mean, spread = next((d for end, d in family.draws.items() if name.endswith(end)), usual)
        tensors[name] = torch.normal(mean, spread, shape, generator=generator)
    return tensors


def _write_tokenizer(folder):
    """The vocabulary of `tiny.write_gguf`, since llama.cpp needs a merge."""
    vocabulary = {text: index for index, text in enumerate([*tiny.ALPHABET, *tiny.MARKERS, "~~"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("~", "~")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(tiny.MARKERS)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": tiny.MARKERS[0],
        "chat_template": tiny.TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
