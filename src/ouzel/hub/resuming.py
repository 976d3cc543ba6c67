"""Completing a partly downloaded file, and checking all of it against its hash."""

import hashlib
import logging
import os

from ouzel.errors import ModelError
from ouzel.formats import LocalFile, drop_from_page_cache
from ouzel.hub.progress import Report
from ouzel.hub.remote_file import HASH, RangeIgnoredError, RemoteFile

# The page cache counts against the budget, so it never holds more of a download than this.
FLUSH_BYTES = 16 << 20

_READ_BYTES = 2 << 20
_SHA1_DIGITS = 40

_log = logging.getLogger("ouzel")


def complete_part(file: RemoteFile, report: Report) -> None:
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
