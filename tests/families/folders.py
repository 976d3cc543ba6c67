"""Folders as transformers saves them and as they are published, and its answers for them."""

import copy
import json
import re

import tokenizers

from tests import tiny
from tests.families.family import text_config_of
from tests.families.shards import Entry, write_shards

TYPES = {
    "BF16": "bfloat16", "F32": "float32", "F8_E4M3": "float8_e4m3fn", "F8_E8M0": "float8_e8m0fnu",
    "I64": "int64", "I32": "int32", "I8": "int8", "U8": "uint8",
}  # fmt: skip
_KNOWN_AS = {"kimi_k2": "deepseek_v3"}  # releases that name a type which transformers lacks


def write_text_only(folder, family, **changes):
    """`save_pretrained`, in float32. It keeps the other parts if it has no text model alone."""
    import transformers

    config = family.text_config | family.for_saving | changes
    is_alone = type(_parse(config)) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    saved = config if is_alone else family.config(**config)
    model = _auto_class(saved).from_config(_parse(saved))
    model.load_state_dict(_draw(family, config, _shapes(model)) | _hash_constants(model))
    model.save_pretrained(folder)
    _write_tokenizer(folder)
    return folder


def write_for_long_prompts(folder, family, **changes):
    """With the head tied, if the release ties it. Or else each token's embedding is a disk read."""
    if family.text_config.get("tie_word_embeddings"):
        changes["tie_word_embeddings"] = True
    return write_text_only(folder, family, **changes)


def write_published(folder, family, dtype="bfloat16", **changes):
    """The release's config keys and tensor names, and what it holds besides, in several shards."""
    config = family.config(dtype=dtype, **changes)
    return write_release(folder, config, entries(released_tensors(family, config, dtype)))


def write_release(folder, config, entries):
    write_config(folder, config)
    write_shards(folder, entries)
    _write_tokenizer(folder)
    return folder


def released_tensors(family, config, dtype="bfloat16", *, hollow=False):
    """Every tensor of the release that has this config. Hollow ones take no memory."""
    import torch

    if family.shapes:
        shapes, constants = family.shapes(config), {}
    else:
        with torch.device("meta"):
            shapes = _shapes(model := _auto_class(config).from_config(_parse(config)))
        constants = _hash_constants(model)
    if config.get("tie_word_embeddings"):
        del shapes["lm_head.weight"]
    shapes |= family.extra_shapes(shapes, text_config_of(config))
    if hollow:
        tensors = {name: torch.zeros(()).expand(shape) for name, shape in shapes.items()}
    else:
        tensors = _draw(family, text_config_of(config), shapes)

    def stored(name, tensor):
        kind = (
            "int64" if _is_table(name) else "float32" if name.endswith(family.in_float32) else dtype
        )
        if hollow:
            return torch.empty(tensor.shape, dtype=getattr(torch, kind), device="meta")
        return tensor.to(getattr(torch, kind))

    released = {name: stored(name, tensor) for name, tensor in family.as_released(tensors).items()}
    return released | constants


def entries(tensors):
    import torch

    type_names = {getattr(torch, kind): name for name, kind in TYPES.items()}
    return {
        name: Entry(
            type_names[tensor.dtype],
            tuple(tensor.shape),
            None if tensor.is_meta else tensor.flatten().view(torch.uint8).numpy().tobytes(),
        )
        for name, tensor in tensors.items()
    }


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def write_config(folder, config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def load_in_transformers(folder):
    """The model as transformers reads it from the files, in float32."""
    written = read_config(folder)
    known_as = _KNOWN_AS.get(written["model_type"])
    model, report = _auto_class(written).from_pretrained(
        folder,
        config=_parse(written) if known_as else None,
        dtype="float32",
        experts_implementation="eager",
        output_loading_info=True,
    )
    # It expects a multi-token layer only under the number that it has in the real model.
    extra = rf"\.layers\.{model.config.get_text_config().num_hidden_layers}\."
    report["unexpected_keys"] = [n for n in report["unexpected_keys"] if not re.search(extra, n)]
    assert not any(report.values()), report
    return model


def _auto_class(config):
    import transformers

    if "text_config" in config:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _parse(config):
    import transformers

    config = copy.deepcopy(config)  # it edits what it is given
    model_type = config.pop("model_type")
    return transformers.AutoConfig.for_model(_KNOWN_AS.get(model_type, model_type), **config)


def _shapes(model):
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}


def _hash_constants(model):
    """The integers by which n-grams are hashed, as transformers derives them from the config."""
    constants = {}
    for name, module in model.named_modules():
        if name.endswith(".ple_embedding"):
            model._init_weights(module.to_empty(device="cpu", recurse=False))
            constants |= dict(module.named_buffers(name, recurse=False))
    return constants


def _is_table(name):
    """Whether the tensor lists each token's experts."""
    return name.endswith("tid2eid")


def _draw(family, text_config, shapes):
    """Random values for every parameter and buffer: matrices of unit gain, and vectors near 1."""
    import torch

    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        if _is_table(name):
            scores = torch.rand(shape[0], text_config["n_routed_experts"], generator=generator)
            tensors[name] = scores.topk(shape[1]).indices
            continue
        usual = (1, 0.3) if len(shape) == 1 else (0, shape[-1] ** -0.5)
        mean, spread = next((d for end, d in family.draws.items() if name.endswith(end)), usual)
        tensors[name] = torch.normal(mean, spread, shape, generator=generator)
    return tensors


def _write_tokenizer(folder):
    """The vocabulary of `tiny.write_gguf`, since llama.cpp needs a merge."""
    vocabulary = {
        text: index for index, text in enumerate([*tiny.ALPHABET, *tiny.SPECIAL_TOKENS, "~~"])
    }
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("~", "~")]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(tiny.SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": tiny.SPECIAL_TOKENS[0],
        "chat_template": tiny.TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
