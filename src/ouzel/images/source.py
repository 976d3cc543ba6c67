"""An image as a message gives it, before anything is read."""

import binascii
import io
import os
import re
import stat
import sys
from dataclasses import dataclass, field
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, NamedTuple

from ouzel.errors import RequestError
from ouzel.sizes import format_size

MOST_FILE_BYTES = 64 << 20

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]{1,20}://", re.IGNORECASE)
_LONGEST_PATH = 1024  # that an error repeats
_STRIP_PIXELS = 1 << 18  # of a PIL image, that are copied at a time to be digested


class Size(NamedTuple):
    width: int
    height: int


class ImageError(RequestError):
    """An image cannot be read. The `cause` completes a sentence whose subject is the image."""

    def __init__(self, cause: str, remedy: str = "", place: str = "a message") -> None:
        super().__init__(f"the image in {place} {cause}; {remedy}")
        self.cause, self.remedy = cause, remedy

    def at(self, place: str) -> "ImageError":
        return ImageError(self.cause, self.remedy, place)


@dataclass(frozen=True, eq=False)
class Image:
    """Its `source` is a file's bytes, a data URL, an `os.PathLike` or a PIL image.

    No other string is ever opened, so no JSON value can make this process read a file or a URL.
    """

    source: Any = field(repr=False)
    place: str = "a message"  # for errors
    is_base64: bool = False  # a string is the file in base64, even without "data:"

    @property
    def file_bytes(self) -> int:
        """About the size of its file, or 0 if it has none."""
        if isinstance(self.source, os.PathLike):
            with self.open() as file:
                return os.fstat(file.fileno()).st_size
        if isinstance(self.source, str):
            return _checked_size(len(self.source) * 3 // 4)
        return _checked_size(len(self.source)) if isinstance(self.source, bytes) else 0

    def open(self) -> io.BytesIO | io.BufferedReader:
        match self.source:
            case bytes(data):
                return io.BytesIO(data)
            case os.PathLike():
                return _open_path(Path(os.path.expanduser(self.source)))  # noqa: PTH111
            case str(text) if (head := _DATA_URL.match(text)) or self.is_base64:
                return io.BytesIO(_from_base64(f"{text[head.end() if head else 0 :]}=="))
            case str():
                cause = "is a URL or a path, which Ouzel never fetches or opens for a request"
                raise ImageError(cause, "send its bytes, as a base64 data: URL")
            case None:
                raise ImageError("has no data", "send its bytes, as a base64 data: URL")
        cause = f"is of the type {type(self.source).__name__}"
        raise ImageError(cause, "give its file's bytes, or a base64 data: URL")

    def digest(self) -> bytes:
        """Of the file's bytes, or of a PIL image's pixels and all that says how to read them."""
        try:
            if is_pil_image(self.source):
                return _pixel_digest(self.source)
            with self.open() as file:
                return file_digest(file, sha256).digest()
        except (ImageError, MemoryError):
            raise
        except Exception:  # a PIL image loads now, and Pillow only asserts that its file is open
            remedy = "call its load() while the file is open"
            raise ImageError("has a file that is damaged or closed", remedy) from None


def is_pil_image(value: object) -> bool:
    return (module := sys.modules.get("PIL.Image")) is not None and isinstance(value, module.Image)


def is_data_url(text: str) -> bool:
    return text[:5].lower() == "data:"


def is_url(text: str) -> bool:
    return _URL.match(text) is not None or is_data_url(text)


def _from_base64(text: str) -> bytes:
    """In either alphabet. `base64.urlsafe_b64decode` would make two more copies."""
    try:
        return binascii.a2b_base64(text.replace("-", "+").replace("_", "/"))
    except ValueError:
        raise ImageError("is not valid base64", "encode it again") from None


def _open_path(path: Path) -> io.BufferedReader:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # it is read more than once
            raise ImageError(f"is not a regular file ({path})", "give a saved image")
        _checked_size(status.st_size)
        return path.open("rb")
    except ImageError:
        raise
    except (OSError, ValueError) as error:
        if len(str(path)) > _LONGEST_PATH:
            remedy = "if it is base64, start it with data:image/png;base64,"
            raise ImageError("is a string that is too long for a path", remedy) from None
        cause = getattr(error, "strerror", error)
        raise ImageError(f"cannot be opened ({path}: {cause})", "check the path") from None


def _checked_size(nbytes: int) -> int:
    if nbytes > MOST_FILE_BYTES:
        raise ImageError(f"is over the limit of {format_size(MOST_FILE_BYTES)}", "shrink it")
    return nbytes


def _pixel_digest(image: Any) -> bytes:
    width, height = image.size
    facts = (image.mode, image.size, image.getpalette(None), image.info.get("transparency"))
    digest, rows = sha256(repr(facts).encode()), _STRIP_PIXELS // width + 1
    for top in range(0, height, rows):
        digest.update(image.crop((0, top, width, min(top + rows, height))).tobytes())
    return digest.digest()
