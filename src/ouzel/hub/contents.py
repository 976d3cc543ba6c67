"""The models in the Hugging Face cache, whole or not, and the files that belong to each."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ouzel.errors import OuzelError
from ouzel.formats import LocalFile
from ouzel.formats.safetensors_folder import COMPANIONS, CONFIG, INDEX, WEIGHTS, read_index
from ouzel.hub.cache import (
    cache_folder,
    find_cached,
    listed_names,
    names_in,
    partial_folder,
    repository_folder,
    subfolders,
)
from ouzel.hub.ids import HubId, parse_id
from ouzel.hub.selection import gguf_models
from ouzel.hub.stored import StoredModel, total_bytes
from ouzel.hub.tags import shortest_tag

SOURCE = "Hugging Face"


def cached_models() -> Iterator[StoredModel]:
    for folder in subfolders(cache_folder()):
        found = parse_id(folder.name.removeprefix("models--").replace("--", "/"))
        if found and repository_folder(found.repository) == folder:
            yield from models_of(found.repository)


def models_of(repository: str) -> Iterator[StoredModel]:
    files = files_by_name(repository)
    if WEIGHTS in files or INDEX in files:
        names = [name for name in files if name.endswith(".safetensors") and "/" not in name]
        for index in files.get(INDEX, []):  # it may name files in folders too
            with suppress(OuzelError, OSError):
                names += set(read_index(LocalFile(index)).values())
        yield _describe(HubId(repository), [*names, CONFIG, INDEX, *COMPANIONS], files)
    stems = known_stems(repository)
    for stem, parts in gguf_models(files).items():
        yield _describe(HubId(repository, shortest_tag(stems, stem)), parts, files)


def known_stems(repository: str) -> list[str]:
    """The GGUF models among which a tag chooses: those here, and those seen on the hub."""
    snapshots = subfolders(repository_folder(repository) / "snapshots")
    return list(gguf_models(set(files_by_name(repository)).union(*map(listed_names, snapshots))))


def files_by_name(repository: str) -> dict[str, list[Path]]:
    """Each file's place in every snapshot that has it, and its unfinished downloads."""
    files = defaultdict(list)
    snapshots = subfolders(repository_folder(repository) / "snapshots")
    for folder in (*snapshots, *subfolders(partial_folder(repository))):
        for name in names_in(folder):
            files[name].append(folder / name)
    return dict(files)


def _describe(model: HubId, names: list[str], files: dict[str, list[Path]]) -> StoredModel:
    path = find_cached(model.repository, model.tag)
    size = total_bytes(path for name in names for path in files.get(name, []))
    if path is None:
        return StoredModel(str(model), SOURCE, repository_folder(model.repository), size, False)
    # A file's name can hold what an id cannot.
    return StoredModel(str(model if parse_id(str(model)) else path), SOURCE, path, size)
