"""Finds a model's tower: among its own tensors, or in an mmproj file beside its GGUF file."""

import logging
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, open_checkpoint
from ouzel.formats.mlx import join_tower_planes
from ouzel.models.settings import Settings
from ouzel.models.towers.gemma4 import Gemma4Tower
from ouzel.models.towers.qwen3_5 import Qwen35Tower
from ouzel.models.towers.smolvlm import SmolVlmTower
from ouzel.models.towers.tower import Tower

_TOWERS = (Gemma4Tower, Qwen35Tower, SmolVlmTower)
_PREFIX = re.compile(
    r"(model\.)?(language_model\.)?((vision_tower|vision_model|visual)\.|(?=connector|embed_vision))"
)
_IN_HUB_CACHE = re.compile(r"/models--([^/]+)--([^/]+)/snapshots/[^/]+/(.+)")
_OLLAMA_BLOB = re.compile("sha256-[0-9a-f]{64}")
_AUDIO = ("a.", "mm.a.")  # tensors of an mmproj file
_TAG = re.compile(
    r"[-_.]?(mmproj|model|UD|[IT]?Q\d\w*|B?F\d\d|MXFP4\w*|\d{5}-of-\d{5}|gguf)\b", re.I
)


class NoTowerError(ModelError):
    """The model could read images, but the files of its tower are not here."""


class TowerFinder:
    """Keeps only the headers of a checkpoint that it needs, and opens no file before `find`."""

    def __init__(
        self, checkpoint: Checkpoint, text_width: int, special_tokens: Container[str]
    ) -> None:
        self._text_width, self._name = text_width, checkpoint.name
        model_type, self._own = Settings(checkpoint).model_type, None
        if checkpoint.format == "gguf":
            self.kind = next((one for one in _TOWERS if model_type in one.ARCHITECTURES), None)
        else:
            self.kind = next((one for one in _TOWERS if model_type in one.MODEL_TYPES), None)
            tensors = {n: t for n, t in checkpoint.tensors.items() if _PREFIX.match(n)}
            self._own = replace(checkpoint, tensors=tensors, companions={})
        if self.kind and self.kind.PLACEHOLDER not in special_tokens:  # as Llama is to SmolVLM
            self.kind = None

    def find(self) -> Tower:
        assert self.kind
        if _OLLAMA_BLOB.fullmatch(Path(self._name).name):
            remedy = "get another release of the model with `ouzel pull`"
            raise NoTowerError(f"the vision tower of a model from Ollama cannot be read; {remedy}")
        if self._own is None:
            return self.kind(self._mmproj(self.kind), self._text_width)
        if not any("embed_vision" not in name for name in self._own.tensors):
            raise NoTowerError(
                f"{self._name} was saved without its vision tower; use a release that has it"
            )
        tensors = join_tower_planes(self._own)
        named = {_PREFIX.sub("", name, count=1): tensor for name, tensor in tensors.items()}
        return self.kind(replace(self._own, tensors=named), self._text_width)

    def _mmproj(self, kind: type[Tower]) -> Checkpoint:
        """The file that suits the model and is named most like it. Of several, the smallest."""
        model = Path(self._name)
        own, damage = set(_words(model)), None

        def rank(path: Path) -> tuple[object, ...]:
            is_foreign = not own.issuperset(words := _words(path))
            return is_foreign, path.parent != model.parent, -len(words), path.stat().st_size, path

        # A split model often has a folder of its own, named for its type, below the mmproj file.
        folders = [model.parent, *([] if _words(model.parent) else [model.parent.parent])]
        paths = [
            path for folder in folders for path in folder.glob("*[mM][mM][pP][rR][oO][jJ]*.gguf")
        ]
        for path in sorted((p for p in paths if p.is_file() and p.name[0] != "."), key=rank):
            try:
                file = open_checkpoint(path)
            except ModelError as error:
                damage = damage or error
                continue
            settings = Settings(file)
            projector = settings.get(None, ("vision.projector_type", "projector_type"))
            width = settings.get(None, "vision.projection_dim")
            if (projector, width) == (kind.PROJECTOR, self._text_width):
                log = logging.getLogger("ouzel")
                if not own.issuperset(_words(path)):  # as a fine-tune may have its base's
                    message = (
                        "%s is not named like %s; if it is another model's, images are misread"
                    )
                    log.warning(message, path.name, model.name)
                log.info("vision tower: %s", file.name)
                tensors = {n: t for n, t in file.tensors.items() if not n.startswith(_AUDIO)}
                return replace(file, tensors=tensors)
        raise damage or NoTowerError(f"{model.name} lacks its vision tower; {_remedy(model)}")


def _remedy(model: Path) -> str:
    if cached := _IN_HUB_CACHE.search(model.as_posix()):
        return "get it with `ouzel pull {}/{}:{}`".format(*cached.groups())
    return f"download the mmproj file that is published with it into {model.parent}"


def _words(path: Path) -> list[str]:
    """Of a name, without those that tell the kind of file and its weight type."""
    return re.findall(r"[a-z0-9]+", _TAG.sub("", path.name).lower())
