"""A prompt or a schema from a file or a pipe, however it was saved."""

import json
import logging
import os
import stat
import sys
from pathlib import Path
from typing import Any

from ouzel.encodings import marked_encoding
from ouzel.errors import RequestError

_LARGEST_BYTES = 8 << 20  # several times the text that the longest context holds


def read_prompt(path: str) -> str:
    return _read(path, "--file", "prompt")


def read_schema(path: str) -> dict[str, Any]:
    """One that can be enforced."""
    from ouzel.engine.grammar import check_schema
    from ouzel.text.calls.shapes import KEYWORDS

    text = _read(path, "--schema", "schema")
    try:
        schema = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower()} at line {error.lineno}, column {error.colno}"
        raise RequestError(f"{path} is not JSON ({cause}); give a JSON Schema") from None
    except (RecursionError, ValueError):
        raise RequestError(
            f"{path} is nested too deep, or has a huge number; simplify it"
        ) from None
    if not isinstance(schema, dict) or (schema and schema.keys().isdisjoint(KEYWORDS | {"$ref"})):
        raise RequestError(f'{path} holds no JSON Schema; write one like {{"type": "object"}}')
    check_schema(schema)
    return schema


def _read(path: str, flag: str, what: str) -> str:
    """The path "-" is standard input."""
    name = "standard input" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}; check {flag}") from None
    if len(data) > _LARGEST_BYTES:
        raise RequestError(f"{name} is over {_LARGEST_BYTES >> 20} MiB; give a shorter {what}")
    return decode_text(data, name)


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, or what a byte order mark says. CRLF reads as LF."""
    encoding = marked_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        logging.getLogger("ouzel").warning("%s is not valid Unicode; bad bytes become U+FFFD", name)
        text = data.decode(encoding, errors="replace")
    return text.replace("\r\n", "\n")


def has_piped_input() -> bool:
    """Looks without reading, since a pipe may never end or may be meant for another command."""
    try:
        return not sys.stdin.isatty() and _has_unread_bytes(sys.stdin.fileno())
    except OSError:
        return False


def _has_unread_bytes(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        return os.lseek(descriptor, 0, os.SEEK_CUR) < status.st_size
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
    else:  # noqa: RET505 (mypy skips a branch for another system, but not what follows one)
        import fcntl
        import termios

        return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
