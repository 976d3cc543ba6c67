"""Writing a file so that a reader, or a crash, finds either the old one or the whole new one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, temporary: Path | None = None) -> Iterator[Path]:
    """Give a temporary path to write, and rename it to `path` if the block ends without an error.

    By default it is a private file beside `path`. Close it within the block, as Windows needs.
    """
    temporary = temporary or private_file(path.parent)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def private_file(folder: Path, prefix: str = ".ouzel-") -> Path:
    """Create an empty file with a new name, which only its owner may read."""
    descriptor, name = tempfile.mkstemp(prefix=prefix, dir=folder)
    os.close(descriptor)
    return Path(name)
