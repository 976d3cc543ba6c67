"""Bytes to text: UTF-8, unless a byte order mark says UTF-16 or UTF-32."""

import json
import logging
from pathlib import Path

from ouzel.errors import RequestError

MAX_FILE_BYTES = 8 << 20  # several times the text that the longest context holds


def encoding_of(start: bytes, unmarked: str = "utf-8") -> str:
    """The codec for data that starts with these bytes. It drops the byte order mark."""
    found = json.detect_encoding(start)  # its other answers are guesses from zero bytes
    return found if found in ("utf-8-sig", "utf-16", "utf-32") else unmarked


def decode_text(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors)


def read_text_file(
    path: Path,
    *,
    option: str = "the path",
    max_bytes: int = MAX_FILE_BYTES,
    remedy: str = "give a shorter file",
) -> str:
    """Read a file that a user named with `option`. `remedy` is what to do if it is too long."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}; check {option}") from None
    return user_text(data, str(path), max_bytes, remedy)


def user_text(data: bytes, name: str, max_bytes: int, remedy: str) -> str:
    """Decode a user's file or pipe. CRLF becomes LF, and bad bytes U+FFFD, with a warning."""
    if len(data) > max_bytes:
        raise RequestError(f"{name} is over {max_bytes >> 20} MiB; {remedy}")
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        logging.getLogger("ouzel").warning("%s is not valid Unicode; bad bytes become U+FFFD", name)
        text = decode_text(data, errors="replace")
    return text.replace("\r\n", "\n")
