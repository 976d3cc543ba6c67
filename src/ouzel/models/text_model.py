"""The language model inside a published checkpoint, without its towers and multi-token head."""

import re
from dataclasses import replace

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.formats.skipped import is_skipped
from ouzel.models.settings import Settings

_NESTING = re.compile(r"^(model\.)?language_model\.")  # as published, and as MLX writes it
_DERIVED = "rotary_emb.inv_freq"  # Kimi K2 stores what follows from its config
_EXTRA_LAYERS_KEYS = ("num_nextn_predict_layers", "num_mtp_layers")
_MOST_EXTRA = 8
_HEAD = re.compile(r"\bmtp\.(?!layers\.[1-9]).*")
_GGUF_LAYER = re.compile(r"blk\.(\d{1,9})\.")


def text_model(checkpoint: Checkpoint) -> Checkpoint:
    """The config and the tensors' names come out as if it had been saved alone."""
    return _from_gguf(checkpoint) if checkpoint.format == "gguf" else _from_folder(checkpoint)


def with_head(checkpoint: Checkpoint) -> Checkpoint:
    """Its text model, with the first layer of Qwen's kind of head as one after the last."""
    text = text_model(checkpoint)
    count = len(Settings(text).layers())
    if checkpoint.format == "gguf":
        head = {n: t for n, t in checkpoint.tensors.items() if n.startswith(f"blk.{count}.")}
    else:
        names = {name: _HEAD.search(name) for name in checkpoint.tensors}
        head = {
            found[0].replace("mtp.layers.0.", f"model.layers.{count}."): checkpoint.tensors[name]
            for name, found in names.items()
            if found
        }
    if not head:
        raise ModelError(f"{checkpoint.name} has no multi-token head; use --speculate ngrams")
    return replace(text, tensors={**text.tensors, **head})


def _from_folder(checkpoint: Checkpoint) -> Checkpoint:
    """A multi-token head has a name of its own, or is numbered as layers after the last."""
    nested = checkpoint.metadata.get("text_config")
    metadata = {**checkpoint.metadata, **(nested if isinstance(nested, dict) else {})}
    tensors = {
        _NESTING.sub(r"\1", re.sub(r"^backbone\.", "model.", name)): tensor
        for name, tensor in checkpoint.tensors.items()
        if not is_skipped(name) and not name.endswith(_DERIVED)
    }
    checkpoint = replace(checkpoint, metadata=metadata, tensors=tensors)
    settings = Settings(checkpoint)
    if not (extra := settings.integer(_EXTRA_LAYERS_KEYS, None, 0, least=0, most=_MOST_EXTRA)):
        return checkpoint
    count = len(settings.layers())
    heads = tuple(f"model.layers.{count + index}." for index in range(extra))
    return replace(
        checkpoint, tensors={n: t for n, t in tensors.items() if not n.startswith(heads)}
    )


def _from_gguf(checkpoint: Checkpoint) -> Checkpoint:
    """A multi-token head counts among the layers, as the last ones, even if it is left out."""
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
        return checkpoint  # some files of DeepSeek V4 name a head that they neither hold nor count
    tensors = {
        name: tensor
        for name, tensor in checkpoint.tensors.items()
        if not (layer := _GGUF_LAYER.match(name)) or int(layer[1]) < count
    }
    if not any(map(_GGUF_LAYER.match, tensors)):
        raise ModelError(f"{checkpoint.name} is only a draft head; give the model's main file")
    metadata = {**checkpoint.metadata, f"{settings.model_type}.block_count": count}
    return replace(checkpoint, metadata=metadata, tensors=tensors)
