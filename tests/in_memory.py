"""Files in memory, for tests that repeat another's reads with other kernels.

Streaming a tiny model from a drive is mostly waiting, and the reads do not depend on the kernels.
So the best instruction set reads from the drive, and the others need not.
"""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ouzel import _native

MEMORY = "/dev/shm"
_ROOM_BYTES = 1 << 30  # a container has far less


def is_a_repeat():
    repeats = [kernels.name for kernels in _native.available_kernels()[1:]]
    has_room = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > _ROOM_BYTES
    return os.environ.get("OUZEL_KERNELS") in repeats and has_room


@contextmanager
def in_memory_if_repeated(path):
    """Gives the file or folder, or a copy of it."""
    if not is_a_repeat():
        yield path
        return
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        copy = shutil.copytree if path.is_dir() else shutil.copy
        yield copy(path, Path(folder, path.name))
