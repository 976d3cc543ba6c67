"""Keeps files out of the page cache, which counts against the budget. Windows cannot."""

import ctypes
import os
import sys
from contextlib import suppress
from ctypes import c_int, c_int64, c_size_t, c_ssize_t
from functools import cache

_PROT_NONE, _MAP_SHARED, _MS_INVALIDATE = 0, 1, 2
_MAP_FAILED = -1


def limit_caching(descriptor: int) -> None:
    """Turn off read-ahead for an open file. On macOS, its reads then leave nothing cached."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
    elif sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)


def drop_from_page_cache(descriptor: int) -> None:
    """Write out an open file's pages, and drop them from the page cache."""
    if sys.platform == "linux":
        os.fsync(descriptor)  # only clean pages can be dropped
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    elif sys.platform == "darwin":
        os.fsync(descriptor)
        _invalidate(descriptor)


def _invalidate(descriptor: int) -> None:
    """macOS drops a file's pages when a shared mapping of it is invalidated.

    The mapping gives no access, so the file may be open only for writing. Python's own `mmap`
    cannot ask for invalidation.
    """
    library, nbytes = _system_library(), os.fstat(descriptor).st_size
    start = library.mmap(0, nbytes, _PROT_NONE, _MAP_SHARED, descriptor, 0)
    if start != _MAP_FAILED:  # an empty file cannot be mapped
        library.msync(start, nbytes, _MS_INVALIDATE)
        library.munmap(start, nbytes)


@cache
def _system_library() -> ctypes.CDLL:
    library = ctypes.CDLL(None)
    library.mmap.restype = c_ssize_t
    library.mmap.argtypes = (c_ssize_t, c_size_t, c_int, c_int, c_int, c_int64)
    library.msync.argtypes = (c_ssize_t, c_size_t, c_int)
    library.munmap.argtypes = (c_ssize_t, c_size_t)
    return library
