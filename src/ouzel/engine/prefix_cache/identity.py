"""A digest of everything that decides the bits of a model's state."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ouzel.engine.prefix_cache.arithmetic import arithmetic_digest
from ouzel.engine.prefix_cache.folder import LASTING, CacheFolder
from ouzel.formats import LocalFile
from ouzel.graph import Program
from ouzel.sizes import format_size

_RUN_BYTES = 256 << 20  # that one thread digests
_READ_BYTES = 1 << 20
_THREADS = 4
_NOTABLE_BYTES = 1 << 30  # enough of a wait to explain


def identify(
    folder: CacheFolder, files: Iterable[LocalFile], program: Program, settings: str
) -> bytes:
    """It follows the files' contents, so a copy of a model finds the prompts of the original."""
    digests = sorted(_remembered_digest(folder, file) for file in files)
    return sha256(arithmetic_digest(program) + settings.encode() + b"".join(digests)).digest()


def _remembered_digest(folder: CacheFolder, file: LocalFile) -> bytes:
    """A file is read whole only once, unless the system says that it may have changed."""
    (_, inode), *rest = file.version  # a drive's number may differ after a restart
    version = (inode, *rest)
    name = LASTING + sha256(repr(version).encode()).hexdigest()[:32]
    digest = memoryview(bytearray(sha256().digest_size))
    if not folder.read(name, digest):
        digest[:] = _digest(file)
        if LocalFile(Path(file.name)).version == file.version:  # or it is the digest of a mix
            with suppress(OSError):  # it is only a shortcut
                folder.put({name: len(digest)}, lambda _: digest)
    return bytes(digest)


def _digest(file: LocalFile) -> bytes:
    def digest_run(start: int) -> bytes:
        digest, end = sha256(), min(start + _RUN_BYTES, file.size)
        for offset in range(start, end, _READ_BYTES):
            digest.update(file.read(offset, min(_READ_BYTES, end - offset)))
        return digest.digest()

    if file.size > _NOTABLE_BYTES:
        message = "reading the %s of %s once, to tie the prompt cache to these weights"
        logging.getLogger("ouzel").info(message, format_size(file.size), Path(file.name).name)
    with ThreadPoolExecutor(_THREADS) as pool:
        return sha256(b"".join(pool.map(digest_run, range(0, file.size, _RUN_BYTES)))).digest()
