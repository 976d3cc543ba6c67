"""What `ouzel list` knows of a model, and the models in the Hugging Face cache, whole or not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ouzel.errors import OuzelError
from ouzel.formats import LocalFile
from ouzel.formats.safetensors_folder import COMPANIONS, CONFIG, INDEX, WEIGHTS, read_index
from ouzel.hub import cache
from ouzel.hub.catalog import HEADS
from ouzel.hub.ids import HubId, parse_id
from ouzel.hub.selection import gguf_models, shortest_tag

SOURCE = "Hugging Face"


@dataclass(frozen=True)
class StoredModel:
    name: str  # which every command accepts
    source: str  # "Hugging Face", or the program that downloaded it
    path: Path
    size_bytes: int
    is_whole: bool = True
    unused: tuple[str, ...] = ()  # that program's settings for it, which Ouzel does not follow
    is_head: bool = False  # it is known to be only a draft head


def total_bytes(paths: Iterable[Path]) -> int:
    """Add up the sizes of the files that exist. One that several links lead to counts once."""
    sizes = {}
    for path in paths:
        with suppress(OSError, RuntimeError):  # the latter for a loop of links
            if path.is_file():
                sizes[path.resolve()] = path.stat().st_size
    return sum(sizes.values())


def cached_models() -> Iterator[StoredModel]:
    for folder in cache.subfolders(cache.cache_folder()):
        found = parse_id(folder.name.removeprefix("models--").replace("--", "/"))
        if found and cache.repository_folder(found.repository) == folder:
            yield from list(models_of(found.repository)) or _lone_heads(found.repository)


def _lone_heads(repository: str) -> Iterator[StoredModel]:
    """A draft head that is all that the cache has of its repository, so that it can be removed."""
    for head in HEADS.values():
        if head.repository == repository and (
            path := cache.find_cached_file(repository, head.file)
        ):
            yield StoredModel(repository, SOURCE, path, total_bytes([path]), is_head=True)


def models_of(repository: str) -> Iterator[StoredModel]:
    files = files_by_name(repository)
    if WEIGHTS in files or INDEX in files:
        names = [name for name in files if name.endswith(".safetensors") and "/" not in name]
        for index in files.get(INDEX, []):  # it may name files in folders too
            with suppress(OuzelError, OSError):
                names += set(read_index(LocalFile(index)).values())
        yield _describe(HubId(repository), [*names, CONFIG, INDEX, *COMPANIONS], files)
    stems = known_stems(repository)
    for stem, parts in models_among(files).items():
        yield _describe(HubId(repository, shortest_tag(stems, stem)), parts, files)


def known_stems(repository: str) -> list[str]:
    """The GGUF models among which a tag chooses: those here, and those seen on the hub."""
    snapshots = cache.subfolders(cache.repository_folder(repository) / "snapshots")
    listed = {name: [one / name] for one in snapshots for name in cache.listed_names(one)}
    return list(models_among(listed | files_by_name(repository)))


def models_among(files: dict[str, list[Path]]) -> dict[str, list[str]]:
    return gguf_models(files, lambda name: LocalFile(files[name][0]))


def files_by_name(repository: str) -> dict[str, list[Path]]:
    """Each file's place in every snapshot that has it, and its unfinished downloads."""
    files = defaultdict(list)
    snapshots = cache.subfolders(cache.repository_folder(repository) / "snapshots")
    for folder in (*snapshots, *cache.subfolders(cache.partial_folder(repository))):
        for name in cache.names_in(folder):
            files[name].append(folder / name)
    return dict(files)


def _describe(model: HubId, names: list[str], files: dict[str, list[Path]]) -> StoredModel:
    path = cache.find_cached(model.repository, model.tag)
    size = total_bytes(path for name in names for path in files.get(name, []))
    if path is None:
        return StoredModel(
            str(model), SOURCE, cache.repository_folder(model.repository), size, False
        )
    # A file's name can hold what an id cannot.
    return StoredModel(str(model if parse_id(str(model)) else path), SOURCE, path, size)
