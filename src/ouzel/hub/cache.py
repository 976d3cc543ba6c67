"""The Hugging Face cache, read without the network and without the hub's client."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from huggingface_hub import constants

from ouzel.errors import ModelError
from ouzel.formats import LocalFile
from ouzel.hub.selection import DEFAULT_TAG, select

# Other programs fetch weights without the tokenizer. A folder is whole only once each of these is
# there, or is marked as absent from the repository. tiktoken.model can replace tokenizer.json.
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "tiktoken.model")
LISTINGS = ".listings"  # a folder of Ouzel's own, beside a repository's snapshots
_LOCK_WAIT_SECONDS = 0.2


def cache_folder() -> Path:
    """Where downloads go. It may not exist yet."""
    return Path(os.path.normpath(constants.HF_HUB_CACHE))


def cache_variable() -> str:
    """The environment variable to set to move the cache, given those that are set already."""
    names = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")
    return next(filter(os.environ.get, names), "HF_HOME")


def repository_folder(repository: str) -> Path:
    return cache_folder() / f"models--{repository.replace('/', '--')}"


def partial_folder(repository: str) -> Path:
    """Holds each unfinished file as HASH/NAME, so that no reader of the cache takes it as whole."""
    return repository_folder(repository) / ".incomplete"


def lock_path(repository: str, digest: str) -> Path:
    """The lock that the hub's client takes on a file. The system frees it after a kill."""
    return cache_folder() / ".locks" / repository_folder(repository).name / f"{digest}.lock"


def try_lock(repository: str, digest: str, held: ExitStack) -> bool:
    """Take a file's lock until `held` closes, or return False if another download has it."""
    from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

    path = lock_path(repository, digest)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(WeakFileLock(path, timeout=_LOCK_WAIT_SECONDS))
    except TimeoutError:
        return False
    return True


def absence_mark(snapshot: Path, name: str) -> Path:
    """The empty file by which the cache notes that a commit has no file of this name."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name / name


def listing_path(snapshot: Path) -> Path:
    """The file that lists a commit's GGUF models, so that a tag means the same offline."""
    return snapshot.parent.parent / LISTINGS / snapshot.name


def listed_names(snapshot: Path) -> set[str]:
    """The first file of each GGUF model that the commit has on the hub, if Ouzel has asked."""
    try:
        return set(listing_path(snapshot).read_text("utf-8", errors="replace").splitlines())
    except OSError:
        return set()


def subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_dir())
    except OSError:
        return []


def names_in(snapshot: Path) -> set[str]:
    """A snapshot's files, as the hub names them."""
    return {path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()}


def find_cached(repository: str, tag: str | None) -> Path | None:
    """The model's path, if all its files are in the cache."""
    folder, commit = repository_folder(repository), None
    with suppress(OSError):
        commit = (folder / "refs/main").read_text(errors="replace").strip()
    for snapshot in sorted(subfolders(folder / "snapshots"), key=lambda path: path.name != commit):
        # Fetching one quantization moves `main` on, and leaves others in earlier snapshots.
        if (snapshot.name == commit or tag) and (path := _find_whole(repository, tag, snapshot)):
            is_open_choice = tag is None and path != snapshot
            return (is_open_choice and find_cached(repository, DEFAULT_TAG)) or path
    return None


def find_cached_file(repository: str, name: str) -> Path | None:
    paths = (folder / name for folder in subfolders(repository_folder(repository) / "snapshots"))
    return next(filter(os.path.isfile, paths), None)


def _find_whole(repository: str, tag: str | None, snapshot: Path) -> Path | None:
    try:
        names = names_in(snapshot)
        known = names | listed_names(snapshot) if tag else names
        selection = select(repository, tag, known, lambda name: LocalFile(snapshot / name))
    except (ModelError, OSError):
        return None
    if not selection.entry and not _has_tokenizer(snapshot, names):
        return None
    return snapshot / selection.entry if names.issuperset(selection.files) else None


def _has_tokenizer(snapshot: Path, names: set[str]) -> bool:
    needed = TOKENIZER_FILES[:-1] if TOKENIZER_FILES[0] in names else TOKENIZER_FILES
    return all(name in names or absence_mark(snapshot, name).exists() for name in needed)
