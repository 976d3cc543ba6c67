"""Saving one file in the cache: under the cache's lock, resumably, and checked by its hash."""

import hashlib
import logging
import os
import shutil
from contextlib import ExitStack, suppress

from huggingface_hub.file_download import are_symlinks_supported

from ouzel.atomic import replacing
from ouzel.errors import ModelError
from ouzel.formats import LocalFile, drop_from_page_cache
from ouzel.hub.cache import cache_folder, partial_folder, subfolders, try_lock
from ouzel.hub.failures import RangeIgnoredError
from ouzel.hub.progress import Report
from ouzel.hub.remote_file import HASH, RemoteFile

# The page cache counts against the budget, so it never holds more of a download than this.
FLUSH_BYTES = 16 << 20

_READ_BYTES = 2 << 20
_SHA1_DIGITS = 40

_log = logging.getLogger("ouzel")


def save(file: RemoteFile, report: Report) -> None:
    """Put the file in its snapshot, fetching what is not here."""
    if file.is_cached() and file.snapshot_path.exists():
        return
    file.snapshot_path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        while not try_lock(file.repository, file.digest, held):
            report(file.saved_bytes(), "waiting for another download")
        if not file.is_cached():
            _complete_part(file, report)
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


def _move_into_cache(file: RemoteFile) -> None:
    file.snapshot_path.unlink(missing_ok=True)  # it has the wrong size, or leads nowhere
    target = file.blob_path if are_symlinks_supported(cache_folder()) else file.snapshot_path
    target.parent.mkdir(parents=True, exist_ok=True)
    file.partial_path.replace(target)


def _link(file: RemoteFile) -> None:
    path = file.snapshot_path
    path.unlink(missing_ok=True)
    if are_symlinks_supported(cache_folder()):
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


def _complete_part(file: RemoteFile, report: Report) -> None:
    """Leave the whole, checked file at its partial path. What a failure leaves is kept there."""
    file.partial_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if _fetch_from(file.saved_bytes(), file, report):
            return
        _log.warning("%s does not match its hash, so it starts again", file.name)
    except RangeIgnoredError:
        _log.warning("the server cannot resume %s, so it starts again", file.name)
    if not _fetch_from(0, file, report):
        file.partial_path.unlink()
        raise ModelError(
            f"{file.name} does not match its hash, and was thrown away; "
            "try again later, and check any proxy or HF_ENDPOINT"
        )


def _fetch_from(start: int, file: RemoteFile, report: Report) -> bool:
    """Fetch the file from `start` on, and return whether all of it then matches its hash."""
    with file.partial_path.open("ab") as part:
        part.truncate(start)
        digest = _hash_start(file, start, report)
        saved = flushed = start
        try:
            for chunk in file.chunks(start, file.size):
                part.write(chunk)
                part.flush()
                digest.update(chunk)
                saved += len(chunk)
                if saved - flushed >= FLUSH_BYTES:
                    drop_from_page_cache(part.fileno())
                    flushed = saved
                report(saved, "")
        finally:
            os.fsync(part.fileno())  # or a power cut could leave a hole in a file that passed
            drop_from_page_cache(part.fileno())
    if file.partial_path.stat().st_size != file.size:  # some network drives ignore locks
        return False
    if not HASH.fullmatch(file.digest):
        _log.warning("the hub gives no hash for %s, so only its size was checked", file.name)
        return True
    return digest.hexdigest() == file.digest


def _hash_start(file: RemoteFile, length: int, report: Report) -> "hashlib._Hash":
    digest = hashlib.sha256()
    if len(file.digest) == _SHA1_DIGITS:  # as Git hashes a file
        digest = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    part = LocalFile(file.partial_path)
    for offset in range(0, length, _READ_BYTES):
        report(length, f"checking what is here: {offset / length:.0%}")
        digest.update(part.read(offset, min(_READ_BYTES, length - offset)))
    return digest
