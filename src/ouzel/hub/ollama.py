"""Ollama keeps a manifest for each name, whose layers are blobs named by their hashes.

Ollama converts some models itself. `formats.ollama` translates those of the families that it knows.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from urllib.parse import unquote

from ouzel.errors import ModelError, OuzelError
from ouzel.formats import LocalFile, open_checkpoint, read_json
from ouzel.formats.source import expand_home
from ouzel.hub.contents import StoredModel, total_bytes
from ouzel.hub.ids import SHORT_NAMES

PREFIX, SOURCE = "ollama:", "Ollama"

Layer = tuple[str, Path]  # its media type and its blob

_SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")  # of its Linux installer
_MANIFEST_FOLDERS = ("manifests-v2", "manifests")  # a name in the first hides one in the second
_MANIFESTS = "*/*/*/*"  # host, namespace, model, tag
_OWN_HOSTS = ("ollama.com", "registry.ollama.ai")
_ANCHOR = re.compile("llamacpp:[0-9a-f]{64}")  # keeps an older Ollama from deleting a build's blobs
_DAMAGE = (OuzelError, KeyError, TypeError, ValueError)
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

# How a conversion of Ollama's own is known, where opening it has not translated it.
_BLOB = re.compile("sha256-[0-9a-f]{64}")
_OWN_ARCHITECTURES = {"glm4moelite": "glm-4.7-flash"}  # and the short name of a build that runs
_TOWER_TENSOR = re.compile(r"(v|a|mm)\.")


def models() -> Iterator[StoredModel]:
    chosen = os.environ.get("OLLAMA_MODELS")
    roots = [Path(chosen)] if chosen else [expand_home("~/.ollama/models"), _SERVICE_FOLDER]
    found: dict[str, StoredModel] = {}
    for root, folder in product(roots, _MANIFEST_FOLDERS):
        with suppress(OSError):
            for manifest in sorted((root / folder).glob(_MANIFESTS)):
                if model := _best_build(root, manifest):
                    found.setdefault(model.name, model)
    return iter(found.values())


def _best_build(root: Path, manifest: Path) -> StoredModel | None:
    """Of the builds that a manifest lists, the first that is one GGUF file and is whole, if any."""
    host, namespace, model, tag = manifest.parts[-4:]
    name = f"{namespace}/{model}:{tag}"
    name = name.removeprefix("library/") if host in _OWN_HOSTS else f"{unquote(host)}/{name}"
    if not name.isprintable() or _ANCHOR.fullmatch(name):
        return None
    builds = (_describe(root, manifest, name, layers) for layers in _builds(root, manifest))
    return min(
        filter(None, builds), key=lambda one: (one.path == manifest, not one.is_whole), default=None
    )


def _describe(root: Path, manifest: Path, name: str, all_layers: list[Layer]) -> StoredModel | None:
    """A build's model. If its weights are not one GGUF file, its path is the manifest's."""
    layers = [layer for layer in all_layers if layer[0] in _WEIGHT_LAYERS]
    if not layers:
        return None
    blobs = [blob for _, blob in layers]
    path = blobs[0] if [kind for kind, _ in layers] == [_MODEL_LAYER] else manifest
    is_whole = all(map(os.path.exists, blobs))
    unused = tuple(_SETTING_LAYERS[kind] for kind, _ in all_layers if kind in _SETTING_LAYERS)
    return StoredModel(PREFIX + name, SOURCE, path, total_bytes(blobs), is_whole, unused)


def _builds(root: Path, manifest: Path) -> Iterator[list[Layer]]:
    """The layers of a manifest, or of each one in a list, but for those damaged or not pulled."""
    with suppress(*_DAMAGE):
        document = read_json(LocalFile(manifest))
        for entry in document.get("manifests") or [document]:
            with suppress(*_DAMAGE):
                build = entry if "layers" in entry else read_json(LocalFile(_blob(root, entry)))
                yield [(str(layer["mediaType"]), _blob(root, layer)) for layer in build["layers"]]


def _blob(root: Path, entry: Mapping[str, str]) -> Path:
    if not _DIGEST.fullmatch(entry["digest"]):
        raise ValueError
    return root / "blobs" / entry["digest"].replace(":", "-")


def refuse_ollama_variant(path: Path, name: str) -> None:
    """Refuse a blob in a layout of Ollama's that is not translated, or a model of several blobs."""
    if not _BLOB.fullmatch(path.name):
        if name.lower().startswith(PREFIX):
            raise _refusal(name, None)
        return
    checkpoint = open_checkpoint(path)
    architecture = str(checkpoint.metadata.get("general.architecture"))
    if architecture in _OWN_ARCHITECTURES or any(map(_TOWER_TENSOR.match, checkpoint.tensors)):
        raise _refusal(name, _OWN_ARCHITECTURES.get(architecture))


def _refusal(name: str, same_family: str | None) -> ModelError:
    """The error names a build that runs: one with a like name, or else one of the same family."""
    spelled = name.lower().removeprefix(PREFIX).replace(":", "-")
    alike = (short for short in SHORT_NAMES if f"{spelled}-".startswith(f"{short}-"))
    remedy = f"use `ouzel pull` with one of {', '.join(SHORT_NAMES)}, or with a Hugging Face id"
    if short_name := next(alike, same_family):
        remedy = f"`ouzel pull {short_name}` gets a build that does"
    return ModelError(f"{name} is Ollama's own variant of a model, which does not run; {remedy}")
