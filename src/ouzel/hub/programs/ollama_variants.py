"""Ollama converts some models itself, with names and metadata that llama.cpp's files lack."""

import re
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.hub.ids import SHORT_NAMES
from ouzel.hub.programs.ollama import PREFIX

_BLOB = re.compile("sha256-[0-9a-f]{64}")
_OWN_ARCHITECTURES = ("glm4moelite", "gptoss")
_OWN_TENSOR = re.compile(r"(v|a|mm|mtp)\.|blk\.\d+\.ssm_dt$")  # encoders, and a bias with no suffix
_ROPE_SECTIONS = 4
# The short name of a build that runs, by architecture and number of layers.
_SAME_SHAPE = {
    ("gemma4", 30): "gemma4-26b",
    ("gemma4", 60): "gemma4-31b",
    ("glm4moelite", 47): "glm-4.7-flash",
    ("gptoss", 24): "gpt-oss-20b",
    ("gptoss", 36): "gpt-oss-120b",
    ("qwen35", 64): "qwen3.5-27b",
    ("qwen35moe", 40): "qwen3.5-35b",
    ("qwen35moe", 48): "qwen3.5-122b",
    ("qwen35moe", 60): "qwen3.5-397b",
}


def refuse_ollama_variant(path: Path, name: str) -> None:
    """Refuse a GGUF blob that Ollama converted itself, or a model made of several blobs."""
    if _BLOB.fullmatch(path.name):
        checkpoint = open_checkpoint(path)
        if _is_variant(checkpoint):
            raise _refusal(name, _by_name(name) or _by_shape(checkpoint))
    elif name.lower().startswith(PREFIX):
        raise _refusal(name, _by_name(name))


def _is_variant(checkpoint: Checkpoint) -> bool:
    architecture = str(checkpoint.metadata.get("general.architecture"))
    sections = checkpoint.metadata.get(f"{architecture}.rope.dimension_sections")
    return (
        architecture in _OWN_ARCHITECTURES
        or (isinstance(sections, list) and len(sections) < _ROPE_SECTIONS)
        or any(map(_OWN_TENSOR.match, checkpoint.tensors))
    )


def _by_name(name: str) -> str | None:
    spelled = name.lower().removeprefix(PREFIX).replace(":", "-")
    return next((short for short in SHORT_NAMES if f"{spelled}-".startswith(f"{short}-")), None)


def _by_shape(checkpoint: Checkpoint) -> str | None:
    architecture = str(checkpoint.metadata.get("general.architecture"))
    layers = checkpoint.metadata.get(f"{architecture}.block_count")
    return _SAME_SHAPE.get((architecture, layers)) if isinstance(layers, int) else None


def _refusal(name: str, short_name: str | None) -> ModelError:
    remedy = (
        f"`ouzel pull {short_name}` gets a build that does"
        if short_name
        else f"use `ouzel pull` with one of {', '.join(SHORT_NAMES)}, or with a Hugging Face id"
    )
    return ModelError(f"{name} is Ollama's own variant of a model, which does not run; {remedy}")
