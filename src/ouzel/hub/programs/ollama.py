"""Ollama keeps a manifest for each name, whose layers are blobs named by their hashes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ouzel.errors import OuzelError
from ouzel.formats import LocalFile, read_json
from ouzel.hub.programs.folders import home
from ouzel.hub.stored import StoredModel, total_bytes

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


def models() -> Iterator[StoredModel]:
    chosen = os.environ.get("OLLAMA_MODELS")
    found: dict[str, StoredModel] = {}
    for root in [Path(chosen)] if chosen else [home() / ".ollama/models", _SERVICE_FOLDER]:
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
