"""Saving one file in the cache: under the cache's lock, by way of a resumable partial file."""

import os
import shutil
from contextlib import ExitStack, suppress

from huggingface_hub.file_download import are_symlinks_supported
from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

from ouzel.atomic import replacing
from ouzel.hub.cache import cache_folder, lock_path, partial_folder, subfolders
from ouzel.hub.progress import Report
from ouzel.hub.remote_file import RemoteFile
from ouzel.hub.resuming import complete_part

_WAIT_SECONDS = 0.2  # between reports, while another process has the file


def save(file: RemoteFile, report: Report) -> None:
    """Put the file in its snapshot, fetching what is not here."""
    if file.is_cached() and file.snapshot_path.exists():
        return
    file.snapshot_path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(file, report):
        if not file.is_cached():
            complete_part(file, report)
            _move_into_cache(file)
        if not file.snapshot_path.exists():
            _link(file)
        _drop_leftovers(file)
    report(file.size, "")


def drop_outdated_parts(file: RemoteFile) -> None:
    """Remove partial downloads of the file's earlier versions, which can never be completed."""
    for folder in subfolders(partial_folder(file.repository)):
        if folder.name != file.digest and (folder / file.file_name).exists():
            shutil.rmtree(folder, ignore_errors=True)


def _locked(file: RemoteFile, report: Report) -> ExitStack:
    path = lock_path(file.repository, file.digest)
    path.parent.mkdir(parents=True, exist_ok=True)
    stack = ExitStack()
    while True:
        try:
            stack.enter_context(WeakFileLock(path, timeout=_WAIT_SECONDS))
        except TimeoutError:
            report(file.saved_bytes(), "waiting for another download")
        else:
            return stack


def _move_into_cache(file: RemoteFile) -> None:
    file.snapshot_path.unlink(missing_ok=True)  # it has the wrong size, or leads nowhere
    target = file.blob_path if _has_links() else file.snapshot_path
    target.parent.mkdir(parents=True, exist_ok=True)
    file.partial_path.replace(target)


def _link(file: RemoteFile) -> None:
    path = file.snapshot_path
    path.unlink(missing_ok=True)
    if _has_links():
        path.symlink_to(os.path.relpath(file.blob_path, path.parent))
    else:  # other snapshots may link to the blob, so it stays
        file.partial_path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, file.partial_path) as temporary:
            shutil.copyfile(file.blob_path, temporary)


def _drop_leftovers(file: RemoteFile) -> None:
    shutil.rmtree(partial_folder(file.repository) / file.digest, ignore_errors=True)
    # The hub's client leaves one of these each time that it is killed.
    for path in file.blob_path.parent.glob(f"{file.digest}.*incomplete"):
        with suppress(OSError):
            path.unlink()


def _has_links() -> bool:
    return are_symlinks_supported(cache_folder())
