"""A conversation as a file. The format is a stored one, which the web page exports too."""

import json
import os
import re
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ouzel.atomic import replacing
from ouzel.cli.chat.conversation import Message
from ouzel.errors import RequestError
from ouzel.text_files import read_text_file
from ouzel.tokenizer.tokenizer import valid_unicode

# A file is read within the room that the budget keeps for work on text.
LARGEST_BYTES = 2 << 20
_MOST_VALUES = 50_000  # and keys: parsed, each takes up to a hundred times its size

_FORMAT, _VERSION = "ouzel-chat", 1
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]|[\w.+-]++')
_REMEDY = "give a file from /save or from the web page's export"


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
    document = _parse(_read(path), path)
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise RequestError(f"{path} is not a saved chat; {_REMEDY}")
    version, messages = document.get("version"), document.get("messages")
    if type(version) is int and version > _VERSION:
        raise RequestError(f"{path} has version {version!s:.9} of the format; upgrade Ouzel")
    if type(version) is not int or version != _VERSION or not isinstance(messages, list):
        raise RequestError(f"{path} lacks a version or a list of messages; {_REMEDY}")
    return [_checked(message, number, path) for number, message in enumerate(messages, 1)]


def _read(path: Path) -> str:
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (pathlib may raise)
        raise RequestError(f"{path} is not a regular file; {_REMEDY}")  # a pipe might never end
    remedy = "remove its early messages"
    return read_text_file(path, option="the name", max_bytes=LARGEST_BYTES, remedy=remedy)


def _parse(text: str, path: Path) -> Any:
    if any(islice(_VALUE.finditer(text), _MOST_VALUES, None)):
        raise RequestError(f"{path} holds over {_MOST_VALUES:,} values; {_REMEDY}, or shorten it")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"is not JSON (see line {error.lineno}, column {error.colno})"
    except (RecursionError, ValueError):
        cause = "is nested too deep, or has a huge number"
    raise RequestError(f"{path} {cause}; {_REMEDY}")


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
