"""Removing models from the Hugging Face cache, and from nowhere else."""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ouzel.errors import ModelError
from ouzel.hub import cache
from ouzel.hub.contents import files_by_name, known_stems, models_among, models_of, total_bytes
from ouzel.hub.ids import parse_id
from ouzel.hub.programs import program_of
from ouzel.hub.selection import mmproj_names, shortest_tag, tagged


@dataclass(frozen=True)
class Removal:
    repository: str
    description: str
    files: list[Path]  # links come before their blobs

    @property
    def size_bytes(self) -> int:
        return total_bytes(self.files)

    def carry_out(self) -> None:
        repository = self.repository
        try:
            with ExitStack() as locks:
                for part in cache.subfolders(cache.partial_folder(repository)):
                    if not cache.try_lock(repository, part.name, locks):
                        raise ModelError(f"{repository} is being downloaded; stop that, or wait")
                self._remove()
        except OSError as error:
            raise ModelError(
                f"cannot remove {error.filename}: {error.strerror}; "
                "check its permissions, and stop any program that uses it"
            ) from None

    def _remove(self) -> None:
        folder = cache.repository_folder(self.repository)
        blobs = folder / "blobs"
        shared = {path for path in self.files if path.parent == blobs and path.is_symlink()}
        for path in self.files:
            if path not in shared:
                path.unlink(missing_ok=True)
        if shared:
            _release(shared)
        kept = [folder / "snapshots", blobs, cache.partial_folder(self.repository)]
        if folder.exists() and not folder.is_symlink() and not _files_under(kept):
            shutil.rmtree(folder)


def plan_removal(name: str) -> Removal:
    """List what to remove: a tag's quantization in every version, or a bare id's repository."""
    if program := program_of(name):
        raise ModelError(f"{name} is not in the Hugging Face cache; remove it with {program}")
    if not (model := parse_id(name)):
        raise ModelError(
            f"{name!r} is not a model in the Hugging Face cache, and nothing else is ever "
            "removed; give a name from `ouzel list`"
        )
    repository, folder = model.repository, cache.repository_folder(model.repository)
    if not folder.is_dir():
        raise ModelError(f"{model} is not in the Hugging Face cache; give a name from `ouzel list`")
    if model.tag is None:
        tags = [found.name.partition(":")[2] or "safetensors" for found in models_of(repository)]
        held = f" ({', '.join(tags)})" if tags else ""
        doomed = [path for path in _files_under([folder]) if path.parent != folder / cache.LISTINGS]
        return Removal(repository, f"all of {repository}{held}", doomed)

    files = files_by_name(repository)
    models, known = models_among(files), known_stems(repository)
    if len(stems := tagged(known, model.tag)) != 1 or stems[0] not in models:
        held = ", ".join(sorted(shortest_tag(known, stem) for stem in models)) or "no GGUF model"
        raise ModelError(f"{model} is not in the Hugging Face cache, which has {held} of it")
    parts = models.pop(stems[0])
    shared = {part for others in models.values() for part in others}  # an Engram table
    towers = [] if models else mmproj_names(files)  # they go with the last model
    own = [path for part in (*parts, *towers) if part not in shared for path in files.pop(part, [])]
    in_use = {_target(path) for paths in files.values() for path in paths}
    blobs = {path for path in map(_target, own) if path.parent == folder / "blobs"}
    description = f"{repository}:{shortest_tag(known, stems[0])}"
    doomed = [*own, *sorted(blobs - in_use)]
    if outside := [path for path in doomed if not _lies_in(folder, path)]:
        raise ModelError(f"{outside[0]} lies outside the cache, behind a link; remove it yourself")
    return Removal(repository, description, doomed)


def _lies_in(folder: Path, path: Path) -> bool:
    return path.parent.resolve().is_relative_to(folder.resolve())


def _target(path: Path) -> Path:
    """Follow one link only: a blob can itself link to a file that other repositories share."""
    target = path.parent / path.readlink() if path.is_symlink() else path
    return Path(os.path.normpath(target))


def _files_under(folders: Iterable[Path]) -> list[Path]:
    """All files and links under some folders, with blobs last. Links are not followed."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return sorted((path for path in paths if path.is_symlink() or path.is_file()), reverse=True)


def _release(shared_blobs: set[Path]) -> None:
    """Remove blobs through the hub's client, which deletes a shared file with its last link."""
    from huggingface_hub import DeleteCacheStrategy

    none: frozenset[Path] = frozenset()
    blobs = frozenset(shared_blobs)
    DeleteCacheStrategy(0, blobs, none, none, none, cache_dir=cache.cache_folder()).execute()
