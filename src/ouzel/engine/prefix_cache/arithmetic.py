"""Digests of the code and the program that decide a page's bits. Nobody keeps a version number."""

import platform
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np

from ouzel import _native as native
from ouzel.formats import StoredTensor
from ouzel.graph import Program, Tensor

# The engine and all that it imports, apart from `text`: the cache is keyed by token ids.
_PACKAGES = ("backends", "engine", "formats", "graph", "memory", "models")
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh")


def _code_digest() -> bytes:
    root = Path(__file__).parents[2]
    paths = sorted(path for package in _PACKAGES for path in (root / package).rglob("*"))
    sources = [path for path in paths if path.suffix in _SOURCE_SUFFIXES and path.is_file()]
    digest = sha256(repr((np.__version__, platform.libc_ver())).encode())
    for path in (Path(native.__file__), *sources):
        with path.open("rb") as file:
            digest.update(file_digest(file, sha256).digest())
    return digest.digest()


# Taken at import, since an upgrade may replace the files under a running server.
_CODE_DIGEST = _code_digest()


def arithmetic_digest(program: Program) -> bytes:
    """Covers the small vectors as they were converted, which NumPy may round by the CPU."""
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
