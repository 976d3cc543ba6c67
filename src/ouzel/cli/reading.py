"""A prompt or a schema from a file or a pipe, however it was saved."""

import errno
import json
import logging
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ouzel.encodings import marked_encoding
from ouzel.errors import RequestError

_LARGEST_BYTES = 8 << 20  # several times the text that the longest context holds
_QUIET_SECONDS = 2  # standard input that ends by then gets no notice
_WAITING = "waiting for standard input to end; add `< /dev/null` if it holds nothing for Ouzel"

_log = logging.getLogger("ouzel")


def has_other_input(*paths: str | None) -> bool:
    """Whether standard input is piped or redirected, and is none of the files at `paths`."""
    for path in filter(None, paths):
        with suppress(OSError):
            if path == "-" or os.path.samestat(Path(path).stat(), os.fstat(0)):  # as /dev/stdin
                return False
    return not sys.stdin.isatty()


def read_prompt(path: str) -> str:
    return _read(path, "--file", "prompt")


def read_schema(path: str) -> dict[str, Any]:
    """One that can be enforced."""
    from ouzel.chat.calls.shapes import KEYWORDS
    from ouzel.chat.grammar.schemas import check_schema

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
        if path == "-":
            data = _read_standard_input()
        else:
            with Path(path).open("rb") as file:
                data = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}; check {flag}") from None
    if len(data) > _LARGEST_BYTES:
        raise RequestError(f"{name} is over {_LARGEST_BYTES >> 20} MiB; give a shorter {what}")
    return decode_text(data, name)


def _read_standard_input() -> bytes:
    reminder = threading.Timer(_QUIET_SECONDS, _log.warning, [_WAITING])
    with suppress(RuntimeError):  # the system refuses threads, which loading will explain
        reminder.start()
    try:
        return sys.stdin.buffer.read(_LARGEST_BYTES + 1)
    except OSError as error:
        if error.errno == errno.EBADF:  # `nohup` leaves it open for writing only
            return b""
        raise
    finally:
        reminder.cancel()


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, or what a byte order mark says. CRLF reads as LF."""
    encoding = marked_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        _log.warning("%s is not valid Unicode; bad bytes become U+FFFD", name)
        text = data.decode(encoding, errors="replace")
    return text.replace("\r\n", "\n")
