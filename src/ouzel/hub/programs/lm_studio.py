"""LM Studio keeps GGUF files and MLX folders under PUBLISHER/REPOSITORY."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ouzel.errors import OuzelError
from ouzel.formats import LocalFile, read_json, read_text
from ouzel.hub.programs.folders import home, models_under
from ouzel.hub.stored import StoredModel

PREFIX, SOURCE = "lmstudio:", "LM Studio"


def models() -> Iterator[StoredModel]:
    own = _own_folder()
    chosen = None
    with suppress(OuzelError, ValueError):
        chosen = read_json(LocalFile(own / "settings.json")).get("downloadsFolder")
    root = Path(chosen) if isinstance(chosen, str) and chosen else own / "models"
    return models_under(root, PREFIX, SOURCE)


def _own_folder() -> Path:
    with suppress(OuzelError):
        return Path(read_text(LocalFile(home() / ".lmstudio-home-pointer")).strip())
    current, older = home() / ".lmstudio", home() / ".cache/lm-studio"
    return current if (current / "models").exists() or not older.exists() else older
