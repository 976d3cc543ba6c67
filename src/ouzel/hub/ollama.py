"""Ollama keeps a manifest for each name, whose layers are blobs named by their hashes.

Ollama converts some models itself, with names and metadata that llama.cpp's files lack.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ouzel.errors import ModelError, OuzelError
from ouzel.formats import LocalFile, open_checkpoint, read_json
from ouzel.formats.source import expand_home
from ouzel.hub.contents import StoredModel, total_bytes
from ouzel.hub.ids import SHORT_NAMES

PREFIX, SOURCE = "ollama:", "Ollama"

_SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")  # of its Linux installer
_MANIFESTS = "*/*/*/*"  # host, namespace, model, tag
_DIGEST = re.compile("sha256:[0-9a-f]{64}")
_MODEL_LAYER = "application/vnd.ollama.image.model"
_WEIGHT_LAYERS = (
    _MODEL_LAYER,
    "application/vnd.ollama.image.adapter",
    "application/vnd.ollama.image.tensor",
)
_SETTING_LAYERS = {  # by their words in a Modelfile
    "application/vnd.ollama.image.system": "SYSTEM",
    "application/vnd.ollama.image.messages": "MESSAGE",
    "application/vnd.ollama.image.params": "PARAMETER",
    "application/vnd.ollama.image.template": "TEMPLATE",
}

# How a model that Ollama has converted itself is known.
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


def models() -> Iterator[StoredModel]:
    chosen = os.environ.get("OLLAMA_MODELS")
    found: dict[str, StoredModel] = {}
    for root in [Path(chosen)] if chosen else [expand_home("~/.ollama/models"), _SERVICE_FOLDER]:
        with suppress(OSError):
            for manifest in sorted((root / "manifests").glob(_MANIFESTS)):
                if model := _describe(root, manifest):
                    found.setdefault(model.name, model)
    return iter(found.values())


def _describe(root: Path, manifest: Path) -> StoredModel | None:
    """A manifest's model. If its weights are not one GGUF file, its path is the manifest's."""
    host, namespace, model, tag = manifest.parts[-4:]
    name = f"{host}/{namespace}/{model}:{tag}"
    name = name.removeprefix("registry.ollama.ai/").removeprefix("library/")
    all_layers = _layers(manifest)
    layers = [layer for layer in all_layers if layer[0] in _WEIGHT_LAYERS]
    if not name.isprintable() or not layers:
        return None
    blobs = [root / "blobs" / digest.replace(":", "-") for _, digest in layers]
    path = blobs[0] if [kind for kind, _ in layers] == [_MODEL_LAYER] else manifest
    is_whole = all(map(os.path.exists, blobs))
    unused = tuple(_SETTING_LAYERS[kind] for kind, _ in all_layers if kind in _SETTING_LAYERS)
    return StoredModel(PREFIX + name, SOURCE, path, total_bytes(blobs), is_whole, unused)


def _layers(manifest: Path) -> list[tuple[str, str]]:
    """Each layer's media type and digest. A damaged manifest has none."""
    try:
        layers = read_json(LocalFile(manifest))["layers"]
        pairs = [(str(layer["mediaType"]), layer["digest"]) for layer in layers]
        is_sound = all(_DIGEST.fullmatch(digest) for _, digest in pairs)
    except (OuzelError, KeyError, TypeError):
        return []
    return pairs if is_sound else []


def refuse_ollama_variant(path: Path, name: str) -> None:
    """Refuse a GGUF blob that Ollama converted itself, or a model made of several blobs."""
    if not _BLOB.fullmatch(path.name):
        if name.lower().startswith(PREFIX):
            raise _refusal(name, None)
        return
    checkpoint = open_checkpoint(path)
    architecture = str(checkpoint.metadata.get("general.architecture"))
    sections = checkpoint.metadata.get(f"{architecture}.rope.dimension_sections")
    if (
        architecture in _OWN_ARCHITECTURES
        or (isinstance(sections, list) and len(sections) < _ROPE_SECTIONS)
        or any(map(_OWN_TENSOR.match, checkpoint.tensors))
    ):
        layers = checkpoint.metadata.get(f"{architecture}.block_count")
        same_shape = _SAME_SHAPE.get((architecture, layers)) if isinstance(layers, int) else None
        raise _refusal(name, same_shape)


def _refusal(name: str, same_shape: str | None) -> ModelError:
    """The error names a build that runs: one with a like name, or else one of the same shape."""
    spelled = name.lower().removeprefix(PREFIX).replace(":", "-")
    alike = (short for short in SHORT_NAMES if f"{spelled}-".startswith(f"{short}-"))
    remedy = f"use `ouzel pull` with one of {', '.join(SHORT_NAMES)}, or with a Hugging Face id"
    if short_name := next(alike, same_shape):
        remedy = f"`ouzel pull {short_name}` gets a build that does"
    return ModelError(f"{name} is Ollama's own variant of a model, which does not run; {remedy}")
