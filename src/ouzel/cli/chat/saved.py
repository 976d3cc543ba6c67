"""The files of `/save` and `/load`. The web page exports the same format.

Version 2 adds a question's `images`, in base64. A chat without any is still written as version 1.
"""

import base64
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ouzel.atomic import replacing
from ouzel.chat.image_parts import as_image
from ouzel.cli.chat.conversation import Message
from ouzel.cli.console import note
from ouzel.cli.reading import parse_json
from ouzel.errors import BudgetError, RequestError
from ouzel.formats.source import expand_home
from ouzel.images.source import Image
from ouzel.sizes import format_size
from ouzel.text_files import read_text_file
from ouzel.tokenizer.tokenizer import Lend, valid_unicode

# A file is read within the room that the budget keeps for work on text. Images borrow more.
LARGEST_BYTES = 2 << 20
_MOST_VALUES = 50_000  # and keys. Once parsed, each takes up to a hundred times its size

_BYTES_PER_BYTE = 1 + 4 + 4  # a file is held raw, decoded and parsed, and one emoji widens it
_SLICE_BYTES = 3 << 16  # of an image; base64 pads no multiple of 3

_FORMAT, _TEXT_VERSION, _VERSION = "ouzel-chat", 1, 2
_HAS_IMAGES = re.compile(rb'"version":\s*2\b')  # near a file's start
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]++')
_REMEDY = "give a file from /save or from the web page's export"


def typed_path(name: str) -> Path:
    """The path that a user typed, without what dragging a file to a terminal adds."""
    if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    elif os.sep == "/" and not os.path.lexists(expand_home(name)):  # macOS's Terminal adds these
        name = re.sub(r"\\(\W)", r"\1", name)
    if not name.replace("\u202f", " ").isprintable():  # which is in the name of a Mac's screenshot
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
        if self._written and self._written[0] > LARGEST_BYTES and not _has_images(messages):
            note(f"/load takes up to {LARGEST_BYTES >> 20} MiB, which this file is over")


def write_chat(path: Path, messages: list[Message]) -> None:
    """Write a chat atomically. A new file is private, and one that exists keeps its mode."""
    version = _VERSION if _has_images(messages) else _TEXT_VERSION
    document = {"format": _FORMAT, "version": version, "messages": messages}
    try:
        target = Path(os.path.realpath(path))  # a link stays a link
        if target.exists() and not target.is_file():
            raise RequestError(f"{path} is not a regular file; give another name")
        with replacing(target) as draft:
            # For half of a surrogate pair, Python's escape is JSON's too.
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines(_json_pieces(document))
                print(file=file, flush=True)
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(target, draft)
    except OSError as error:
        raise RequestError(f"cannot write {path}: {error.strerror}; try another place") from None


def read_chat(
    path: Path,
    keep: Callable[[Image], Image] = lambda image: image,
    lend: Lend = lambda _: nullcontext(),
) -> list[Message]:
    """`keep` moves an image out of memory, and `lend` makes room for a file that has some."""
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (pathlib may raise)
        raise RequestError(f"{path} is not a regular file; {_REMEDY}")  # a pipe might never end
    nbytes = _size_with_images(path)
    try:
        with lend(needed := _BYTES_PER_BYTE * nbytes):
            return _messages(_read_json(path, max(LARGEST_BYTES, nbytes)), path, keep)
    except BudgetError:
        cause = f"reading {path} takes {format_size(needed)}, which the budget cannot spare"
        raise RequestError(f"{cause}; raise --memory") from None


def _has_images(messages: list[Message]) -> bool:
    return any("images" in message for message in messages)


def _json_pieces(document: object) -> Iterator[str]:
    """No image is ever whole in memory: the encoder writes a mark, which its slices replace."""
    images, mark = list[Image](), secrets.token_hex()

    def marked(image: Image) -> str:
        images.append(image)
        return mark

    for piece in json.JSONEncoder(ensure_ascii=False, indent=2, default=marked).iterencode(
        document
    ):
        before, found, after = piece.partition(mark)
        yield before
        if found:
            with images.pop(0).open() as file:
                while data := file.read(_SLICE_BYTES):
                    yield base64.b64encode(data).decode()
            yield after


def _size_with_images(path: Path) -> int:
    """The file's size if it is of the version with images, and else 0."""
    with suppress(OSError), path.open("rb") as file:
        if _HAS_IMAGES.search(file.read(256)):
            return os.fstat(file.fileno()).st_size
    return 0


def _messages(document: Any, path: Path, keep: Callable[[Image], Image]) -> list[Message]:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise RequestError(f"{path} is not a saved chat; {_REMEDY}")
    version, messages = document.get("version"), document.get("messages")
    if type(version) is int and version > _VERSION:
        raise RequestError(f"{path} has version {version!s:.9} of the format; upgrade Ouzel")
    if type(version) is not int or version < _TEXT_VERSION or not isinstance(messages, list):
        raise RequestError(f"{path} lacks a version or a list of messages; {_REMEDY}")
    checked = [_checked(message, number, path) for number, message in enumerate(messages, 1)]
    if sum(len(text) for one in checked for text in one.values()) > LARGEST_BYTES:
        limit = f"over {LARGEST_BYTES >> 20} MiB of text"
        raise RequestError(f"{path} has {limit}; remove its early messages")
    return [m | {"images": [*map(keep, m["images"])]} if "images" in m else m for m in checked]


def _read_json(path: Path, max_bytes: int) -> Any:
    remedy = "remove its early messages"
    text = read_text_file(path, option="the name", max_bytes=max_bytes, remedy=remedy)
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
    checked: Message = {key: valid_unicode(value) for key, value in kept.items()}
    if message["role"] == "user" and (images := message.get("images")):
        place = f"message {number} of {path}"
        if not isinstance(images, list) or not all(isinstance(one, str) for one in images):
            raise RequestError(f"{place} needs a list of base64 strings as its images")
        checked["images"] = [as_image(one, place, is_base64=True) for one in images]
    return checked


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
