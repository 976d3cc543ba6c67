"""The files of `/save` and `/load`. The web page exports the same format."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ouzel.atomic import replacing
from ouzel.cli.chat.conversation import Message
from ouzel.cli.console import note
from ouzel.cli.reading import parse_json
from ouzel.errors import RequestError
from ouzel.formats.source import expand_home
from ouzel.text_files import read_text_file
from ouzel.tokenizer.tokenizer import valid_unicode

# A file is read within the room that the budget keeps for work on text.
LARGEST_BYTES = 2 << 20
_MOST_VALUES = 50_000  # and keys. Once parsed, each takes up to a hundred times its size

_FORMAT, _VERSION = "ouzel-chat", 1
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]++')
_REMEDY = "give a file from /save or from the web page's export"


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
            note("not saved; give /save another name")
            return
        write_chat(path, messages)
        self._path, self._written = path, _identity(path)
        note(f"saved {len(messages)} message(s) to {path}")
        if self._written and self._written[0] > LARGEST_BYTES:
            note(f"/load takes up to {LARGEST_BYTES >> 20} MiB, which this file is over")


def write_chat(path: Path, messages: list[Message]) -> None:
    """Write a chat atomically. A new file is private, and one that exists keeps its mode."""
    document = {"format": _FORMAT, "version": _VERSION, "messages": messages}
    try:
        target = Path(os.path.realpath(path))  # a link stays a link
        if target.exists() and not target.is_file():
            raise RequestError(f"{path} is not a regular file; give another name")
        with replacing(target) as draft:
            # For half of a surrogate pair, Python's escape is JSON's too.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                json.dump(document, file, ensure_ascii=False, indent=2)
                print(file=file, flush=True)
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, draft)
    except OSError as error:
        raise RequestError(f"cannot write {path}: {error.strerror}; try another place") from None


def read_chat(path: Path) -> list[Message]:
    document = _read_json(path)
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise RequestError(f"{path} is not a saved chat; {_REMEDY}")
    version, messages = document.get("version"), document.get("messages")
    if type(version) is int and version > _VERSION:
        raise RequestError(f"{path} has version {version!s:.9} of the format; upgrade Ouzel")
    if type(version) is not int or version != _VERSION or not isinstance(messages, list):
        raise RequestError(f"{path} lacks a version or a list of messages; {_REMEDY}")
    return [_checked(message, number, path) for number, message in enumerate(messages, 1)]


def _read_json(path: Path) -> Any:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (pathlib may raise)
        raise RequestError(f"{path} is not a regular file; {_REMEDY}")  # a pipe might never end
    remedy = "remove its early messages"
    text = read_text_file(path, option="the name", max_bytes=LARGEST_BYTES, remedy=remedy)
    if any(islice(_VALUE.finditer(text), _MOST_VALUES, None)):
        raise RequestError(f"{path} holds over {_MOST_VALUES:,} values; {_REMEDY}, or shorten it")
    return parse_json(text, path, _REMEDY)


def _checked(message: Any, number: int, path: Path) -> Message:
    roles = ("system", "user", "assistant") if number == 1 else ("user", "assistant")
    if not isinstance(message, dict) or message.get("role") not in roles:
        raise RequestError(f"message {number} of {path} needs the role {' or '.join(roles)}")
    kept = {"role": message["role"], "content": message.get("content")}
    if message["role"] == "assistant" and message.get("reasoning_content") not in (None, ""):
        kept["reasoning_content"] = message["reasoning_content"]
    for key, value in kept.items():
        if not isinstance(value, str):
            raise RequestError(f"message {number} of {path} needs a string as its {key}")
    return {key: valid_unicode(value) for key, value in kept.items()}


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
