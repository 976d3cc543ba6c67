"""Finds the image in a message's part, in the shape of any protocol or library."""

import io
import os
from collections.abc import Mapping
from typing import Any

from ouzel.images.source import Image, is_data_url, is_pil_image, is_url

_SOURCE_KEYS = ("image", "path", "image_url", "input_image", "url", "file_data", "source")
_BASE64_KEYS = ("data", "base64")


class PathText(str):
    """A string that names an image's file. It is opened only if the request comes from Python."""


def is_image(value: object) -> bool:
    """Whether a value stands for an image by itself, with no part around it."""
    return isinstance(value, Image | os.PathLike) or is_pil_image(value)


def as_image(value: object, place: str, *, is_base64: bool = False) -> Image:
    if isinstance(value, Image):
        return value
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    elif isinstance(value, io.BytesIO) and not value.closed:
        value = value.getvalue()  # wherever its position is, since every turn reads it again
    return Image(value, place, is_base64 and not (isinstance(value, str) and is_url(value)))


def image_in(part: Mapping[str, Any], place: str) -> Image:
    """Its source is None if the part has none, such as one that gives a file's id."""
    key = next((key for key in (*_SOURCE_KEYS, *_BASE64_KEYS) if part.get(key) is not None), "")
    value = part.get(key)
    if isinstance(value, Mapping):  # OpenAI's {"url": ...}, or Anthropic's {"data": ...}
        key = "url" if value.get("url") else "data"
        value = value.get(key)
    if key in ("image", "path") and isinstance(value, str) and not is_url(value):
        value = PathText(value)
    return as_image(value, place, is_base64=key in _BASE64_KEYS)


def holds_image(file: Mapping[str, Any]) -> bool:
    """Whether a part of the type "file" or "document" says that it is an image."""
    match file:
        case {"file_data": str(url)}:
            return is_data_url(url) and url[5:11].lower() == "image/"
        case {"source": {"type": "base64", "media_type": str(media_type)}}:
            return media_type.lower().startswith("image/")
    return False
