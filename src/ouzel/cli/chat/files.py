"""Which file `/save` and `/load` mean, and whether it may be replaced."""

import time
from contextlib import suppress
from pathlib import Path

from ouzel.cli import display
from ouzel.cli.chat.conversation import Message
from ouzel.cli.chat.saved import LARGEST_BYTES, write_chat
from ouzel.errors import RequestError
from ouzel.formats.source import expand_home


def typed_path(name: str) -> Path:
    """The path that a user typed, without the quotes that dragging a file to a terminal adds."""
    if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    if not name.isprintable():
        raise RequestError(f"{name!r:.60} has an unprintable character; give another name")
    return expand_home(name)


class Saver:
    """Saves one conversation. It asks before replacing any file but its own, unchanged."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path  # for a `/save` without a name
        self._written: tuple[int, ...] | None = None

    def save(self, name: str, messages: list[Message]) -> None:
        path = typed_path(name) if name else self._path
        path = path or Path(time.strftime("chat-%Y%m%d-%H%M%S.json"))
        if _identity(path) not in (None, self._written) and not _may_replace(path):
            display.note("not saved; give /save another name")
            return
        write_chat(path, messages)
        self._path, self._written = path, _identity(path)
        display.note(f"saved {len(messages)} message(s) to {path}")
        if self._written and self._written[0] > LARGEST_BYTES:
            display.note(f"/load takes up to {LARGEST_BYTES >> 20} MiB, which this file is over")


def _identity(path: Path) -> tuple[int, ...] | None:
    """A file's size, time and inode, or None if there is no file to replace."""
    with suppress(OSError):
        if path.is_file():
            status = path.stat()
            return status.st_size, status.st_mtime_ns, status.st_dev, status.st_ino
    return None


def _may_replace(path: Path) -> bool:
    try:
        return input(f"{path} exists. Replace it? [y/N] ").strip().lower() in ("y", "yes")
    except (EOFError, KeyboardInterrupt):
        print()
        return False
