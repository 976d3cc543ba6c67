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

import click

from ouzel.errors import RequestError
from ouzel.text_files import MAX_FILE_BYTES, read_text_file, user_text

_QUIET_SECONDS = 2  # standard input that ends by then gets no notice
_WAITING = "waiting for standard input to end; add `< /dev/null` if it holds nothing for Ouzel"

_log = logging.getLogger("ouzel")

schema_option = click.option(
    "--schema", metavar="FILE", help="Answer in JSON that follows the schema in FILE."
)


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
    """Read a JSON Schema, and refuse one that guided decoding cannot enforce."""
    from ouzel.chat.calls.shapes import KEYWORDS
    from ouzel.chat.grammar.schemas import check_schema

    schema = parse_json(_read(path, "--schema", "schema"), path, "give a JSON Schema")
    if not isinstance(schema, dict) or (schema and schema.keys().isdisjoint(KEYWORDS | {"$ref"})):
        raise RequestError(f'{path} holds no JSON Schema; write one like {{"type": "object"}}')
    check_schema(schema)
    return schema


def parse_json(text: str, path: str | Path, remedy: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"is not JSON ({error.msg.lower()} at line {error.lineno}, column {error.colno})"
    except (RecursionError, ValueError):
        cause = "is nested too deep, or has a huge number"
    raise RequestError(f"{path} {cause}; {remedy}")


def _read(path: str, flag: str, what: str) -> str:
    """Read a text file, or standard input if the path is "-"."""
    remedy = f"give a shorter {what}"
    if path != "-":
        return read_text_file(Path(path), option=flag, remedy=remedy)
    return user_text(_read_standard_input(flag), "standard input", MAX_FILE_BYTES, remedy)


def _read_standard_input(flag: str) -> bytes:
    reminder = threading.Timer(_QUIET_SECONDS, _log.warning, [_WAITING])
    with suppress(RuntimeError):  # the system refuses threads, which loading will explain
        reminder.start()
    try:
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        if error.errno == errno.EBADF:  # `nohup` leaves it open for writing only
            return b""
        raise RequestError(f"cannot read standard input: {error.strerror}; check {flag}") from None
    finally:
        reminder.cancel()
