"""Asking the hub which files make up a model, and what each one's size and hash are."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub.hf_api import RepoSibling

from ouzel.errors import ModelError, quote
from ouzel.formats import Source
from ouzel.hub.cache import repository_folder
from ouzel.hub.ids import HubId
from ouzel.hub.remote_file import HASH, RemoteFile
from ouzel.hub.selection import gguf_models, select
from ouzel.hub.towers import find_tower

PARALLEL_REQUESTS = 8
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteModel:
    """A model's files at one commit, so that an upload in the meantime cannot mix two versions."""

    repository: str
    commit: str
    files: list[RemoteFile]  # weights come last
    entry: str  # what to open: a GGUF model's first part, or "" for the folder
    gguf_entries: list[str]  # the first part of every GGUF model in the commit
    tower: RemoteFile | None = None  # a GGUF model's mmproj file, which is among the `files`

    @property
    def snapshot(self) -> Path:
        return repository_folder(self.repository) / "snapshots" / self.commit

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def missing_bytes(self) -> int:
        return self.size - sum(file.saved_bytes() for file in self.files)


def find_on_hub(wanted: HubId) -> RemoteModel:
    repository = wanted.repository
    commit, listing = _list_files(repository)

    def describe(name: str) -> RemoteFile:
        return _describe(repository, commit, listing[name])

    def source_of(name: str) -> Source:
        return describe(name).nearest_copy()

    selection = select(repository, wanted.tag, listing, source_of)
    if absent := [name for name in selection.files if name not in listing]:
        raise ModelError(f"{repository} lacks its file {quote(absent[0])}; give another repository")
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        files = list(pool.map(describe, selection.files))
    entries = [parts[0] for parts in gguf_models(listing, source_of).values()]
    if selection.entry and (tower := find_tower(selection.entry, listing, describe)):
        return RemoteModel(repository, commit, [tower, *files], selection.entry, entries, tower)
    return RemoteModel(repository, commit, files, selection.entry, entries)


def find_file_on_hub(repository: str, name: str) -> RemoteModel:
    commit, listing = _list_files(repository)
    if name not in listing:
        raise ModelError(f"{repository} lacks its file {quote(name)}")
    return RemoteModel(repository, commit, [_describe(repository, commit, listing[name])], name, [])


def _list_files(repository: str) -> tuple[str, dict[str, RepoSibling]]:
    """The latest commit, and its files by name."""
    info = huggingface_hub.model_info(repository, files_metadata=True, timeout=_TIMEOUT_SECONDS)
    if not re.fullmatch("[0-9a-f]{40}", commit := info.sha or ""):
        raise ModelError(f"the hub names no commit for {repository}; check HF_ENDPOINT")
    return commit, {file.rfilename: file for file in info.siblings or []}


def _describe(repository: str, commit: str, listed: RepoSibling) -> RemoteFile:
    name, size = listed.rfilename, listed.size
    digest = listed.lfs.sha256 if listed.lfs else listed.blob_id
    if size is None or not HASH.fullmatch(digest or ""):  # some mirrors list only names
        url = huggingface_hub.hf_hub_url(repository, name, revision=commit)
        head = huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
        size, digest = head.size, head.etag
    if type(size) is not int or size < 0 or not re.fullmatch(r"\w[\w-]{0,127}", digest or ""):
        raise ModelError(
            f"the hub gives no size and hash for {quote(name)} in {repository}; check HF_ENDPOINT"
        )
    return RemoteFile(repository, commit, name, size, str(digest))
