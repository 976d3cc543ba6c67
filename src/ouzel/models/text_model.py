"""The language model inside a published checkpoint, without its towers and its MTP head."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ouzel.errors import ModelError, quote
from ouzel.formats import Checkpoint, StoredTensor
from ouzel.formats.checkpoint import is_skipped
from ouzel.models.settings import Settings
from ouzel.options import spell

_NESTING = re.compile(r"^(model\.)?((language|text)_model\.)+")  # as published, and as in MLX
# What stands for "model." in Nemotron-H, and in MLX's SmolVLM.
_OTHER_ROOT = re.compile(r"^(backbone\.|language_model\.(?=layers|embed_tokens|norm))")
# What torch.compile, DDP, FSDP, activation checkpointing and PEFT put around any module.
_WRAPPER = re.compile(
    r"\b(_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module|base_layer)\."
)
_INNER_ROOT = re.compile(r"\.(model\.|backbone\.|embed\.weight$)")  # what a name should start with
_DERIVED = "rotary_emb.inv_freq"  # Kimi K2 stores what follows from its config
_EXTRA_LAYERS_KEYS = ("num_nextn_predict_layers", "num_mtp_layers")
_MOST_EXTRA = 8
_MTP = re.compile(r"\bmtp\.(?!layers\.[1-9]).*")
_GGUF_LAYER = re.compile(r"blk\.(\d{1,9})\.")


def text_model(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with the config and tensor names of a language model that was saved alone."""
    return _from_gguf(checkpoint) if checkpoint.format == "gguf" else _from_folder(checkpoint)


def is_assistant(checkpoint: Checkpoint) -> bool:
    """Whether it is the draft head of a Gemma 4, which is published as a model of its own."""
    return Settings(checkpoint).model_type in ("gemma4_assistant", "gemma4-assistant")


def with_text_config(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint, with the keys of its `text_config` moved to the top level."""
    nested = checkpoint.metadata.get("text_config")
    metadata = {**checkpoint.metadata, **(nested if isinstance(nested, dict) else {})}
    return replace(checkpoint, metadata=metadata)


def with_mtp_head(checkpoint: Checkpoint) -> Checkpoint:
    """The text model, plus the first layer of Qwen's MTP head, numbered after the last layer."""
    text = text_model(checkpoint)
    count = len(Settings(text).layers())
    if checkpoint.format == "gguf":
        mtp = {n: t for n, t in checkpoint.tensors.items() if n.startswith(f"blk.{count}.")}
    else:
        mtp = {
            found[0].replace("mtp.layers.0.", f"model.layers.{count}."): tensor
            for name, tensor in _unwrapped(checkpoint.tensors)
            if (found := _MTP.search(name))
        }
    if not mtp:
        remedy = f"use {spell('speculate', 'ngrams')}"
        if checkpoint.format == "gguf":
            remedy = f"put its mtp-*.gguf file beside it, or {remedy}"
        raise ModelError(f"{checkpoint.name} has no multi-token head; {remedy}")
    if any(tensor.type.name in ("F8_E4M3", "U32") for tensor in mtp.values()):  # without scales
        raise ModelError(
            f"{checkpoint.name} has a quantized multi-token head, which runs only from GGUF; "
            f"use {spell('speculate', 'ngrams')}"
        )
    return replace(text, tensors={**text.tensors, **mtp})


def _from_folder(checkpoint: Checkpoint) -> Checkpoint:
    """Drops an MTP head too, which has a name of its own or is numbered after the last layer."""
    tensors: dict[str, StoredTensor] = {}
    for stored_name, tensor in _unwrapped(checkpoint.tensors):
        name = _NESTING.sub(r"\1", _OTHER_ROOT.sub("model.", stored_name))
        if is_skipped(name) or name.endswith(_DERIVED):
            continue
        if (other := tensors.setdefault(name, tensor)) is not tensor:
            raise ModelError(
                f"{checkpoint.name} holds one weight twice, as {quote(other.name)} and as "
                f"{quote(tensor.name)}; save the model again into an empty folder"
            )
    checkpoint = replace(with_text_config(checkpoint), tensors=tensors)
    settings = Settings(checkpoint)
    if not (extra := settings.integer(_EXTRA_LAYERS_KEYS, None, 0, least=0, most=_MOST_EXTRA)):
        return checkpoint
    count = len(settings.layers())
    mtp_layers = tuple(f"model.layers.{count + index}." for index in range(extra))
    return replace(
        checkpoint, tensors={n: t for n, t in tensors.items() if not n.startswith(mtp_layers)}
    )


def _unwrapped(tensors: Mapping[str, StoredTensor]) -> Iterator[tuple[str, StoredTensor]]:
    """The tensors, by the names that they had before a trainer wrapped the model or its modules."""
    names = [_WRAPPER.sub("", name) for name in tensors]
    while len({name.partition(".")[0] for name in names}) == 1 and any(
        map(_INNER_ROOT.search, names)
    ):
        names = [name.partition(".")[2] for name in names]
    return zip(names, tensors.values(), strict=True)


def _from_gguf(checkpoint: Checkpoint) -> Checkpoint:
    """Drops an MTP head, which GGUF counts as the last layers even where it is left out."""
    if any(name.startswith(("v.", "mtp.")) for name in checkpoint.tensors):
        raise ModelError(
            f"{checkpoint.name} is a vision tower, or Ollama's own variant of a model; "
            "give the model's main file, as it is published for llama.cpp"
        )
    settings = Settings(checkpoint)
    if settings.choice(None, "nextn_predict_layers", *range(_MOST_EXTRA + 1)) == 0:
        return checkpoint
    count = settings.integer(None, "block_count") - settings.integer(None, "nextn_predict_layers")
    first = [name for name in checkpoint.tensors if name.startswith(f"blk.{count}.")]
    if first and not any(".nextn." in name for name in first):
        return checkpoint  # some files of DeepSeek V4 name an MTP head that they lack
    tensors = {
        name: tensor
        for name, tensor in checkpoint.tensors.items()
        if not (layer := _GGUF_LAYER.match(name)) or int(layer[1]) < count
    }
    if not any(map(_GGUF_LAYER.match, tensors)):
        raise ModelError(f"{checkpoint.name} is only a draft head; give the model's main file")
    metadata = {**checkpoint.metadata, f"{settings.model_type}.block_count": count}
    return replace(checkpoint, metadata=metadata, tensors=tensors)
