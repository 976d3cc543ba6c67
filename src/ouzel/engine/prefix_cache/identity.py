"""A digest of all that decides the bits of a KV cache: weights, program, settings and our code.

It names the files of the prefix cache on disk, so nobody has to keep a version number.
"""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np

from ouzel import _native as native
from ouzel.engine.prefix_cache.folder import LASTING, CacheFolder
from ouzel.formats import LocalFile, StoredTensor
from ouzel.graph import Program, Tensor
from ouzel.sizes import format_size

_RUN_BYTES = 256 << 20  # that one thread digests
_READ_BYTES = 1 << 20
_THREADS = 4
_NOTABLE_BYTES = 1 << 30  # digesting a larger file takes long enough to be logged

# The code that computes a page. The tokenizer is left out, as the cache is keyed by token ids.
_PACKAGES = ("backends", "engine", "formats", "graph", "images", "memory", "models")
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh")


def _code_digest() -> bytes:
    root = Path(__file__).parents[2]
    paths = sorted(path for package in _PACKAGES for path in (root / package).rglob("*"))
    sources = [path for path in paths if path.suffix in _SOURCE_SUFFIXES and path.is_file()]
    digest = sha256(native.source_digest().encode())
    for path in sources:
        with path.open("rb") as file:
            digest.update(file_digest(file, sha256).digest())
    return digest.digest()


# Taken at import, since an upgrade may replace the files under a running server.
_CODE_DIGEST = _code_digest()


def identify(
    folder: CacheFolder, files: Iterable[LocalFile], program: Program, settings: str
) -> bytes:
    """The digest covers the files' contents, so a copy of a model finds the original's prompts."""
    digests = sorted(_remembered_digest(folder, file) for file in files)
    return sha256(_program_digest(program) + settings.encode() + b"".join(digests)).digest()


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


def _program_digest(program: Program) -> bytes:
    """Covers the small vectors as they were converted, so NumPy's version does not matter."""
    digest = sha256(_CODE_DIGEST)
    for part in _parts(program):
        digest.update(part + b"\0")
    return digest.digest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        yield b"%d" % value.width
    elif isinstance(value, StoredTensor):
        yield repr((value.name, value.type.name, value.shape, value.offset)).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
    elif is_dataclass(value):
        yield type(value).__name__.encode()
        yield from _parts([getattr(value, field.name) for field in fields(value)])
    else:
        yield repr(value).encode()
