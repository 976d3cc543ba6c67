"""Finding the models in a tree of ordinary files."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ouzel.formats.safetensors_folder import CONFIG
from ouzel.formats.source import expand_home
from ouzel.hub.cache import cache_folder
from ouzel.hub.selection import gguf_models
from ouzel.hub.stored import StoredModel, total_bytes

_DEPTH = 4  # of folders, which also ends a loop of links


def home() -> Path:
    return expand_home("~")


def models_under(root: Path, prefix: str, source: str) -> Iterator[StoredModel]:
    """The models under `root`, each by its own name, or by its path where two share a name."""
    found = list(_walk(root, _DEPTH))
    uses = Counter(stem.name.lower() for stem, _, _ in found)
    for stem, path, files in found:
        name = stem.name if uses[stem.name.lower()] == 1 else stem.relative_to(root).as_posix()
        is_whole = all(map(os.path.exists, files))
        yield StoredModel(prefix + name, source, path, total_bytes(files), is_whole)


def _walk(folder: Path, depth: int) -> Iterator[tuple[Path, Path, list[Path]]]:
    """For each model: its path without an ending, what to open, and its files."""
    try:
        paths = sorted(path for path in folder.iterdir() if _is_shown(path.name))
        names = [path.name for path in paths if not path.is_dir()]
    except (OSError, ValueError):
        return
    for stem, parts in gguf_models(names).items():
        yield folder / stem, folder / parts[0], [folder / part for part in parts]
    if CONFIG in names and any(name.endswith(".safetensors") for name in names):
        yield folder, folder, [folder / name for name in names]
    if depth and folder != cache_folder():  # which is listed in its own right
        for path in paths:
            if path.name not in names:
                yield from _walk(path, depth - 1)


def _is_shown(name: str) -> bool:
    return name.isprintable() and not name.startswith(".")
