"""The images that a row names, in the columns of `--image`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ouzel.errors import RequestError, quote
from ouzel.images.source import Image, ImageError, is_url


def images_of(fields: Mapping[str, object], columns: Sequence[str], folder: Path) -> list[Image]:
    """A field is a path, a list of paths, or empty. A relative path starts from `folder`."""
    images = [
        _image(name, column, folder)
        for column in columns
        for name in _names(fields, column)
        if name
    ]
    if not images:
        raise RequestError(f"{quote(columns[0])} is empty; give it an image's path")
    return images


def _names(fields: Mapping[str, object], column: str) -> list[str]:
    value = fields.get(column) or []
    names: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise RequestError(f"{quote(column)} must be an image's path, not {quote(value)}")
    return [name.strip().strip('"') for name in names]  # Windows copies a path with quotes


def _image(name: str, column: str, folder: Path) -> Image:
    """The file is opened now, so that a job names the missing ones before it begins."""
    source = name if is_url(name) else folder / os.path.expanduser(name)  # noqa: PTH111
    image = Image(source, f"the column {quote(column)}")
    try:
        image.open().close()
    except ImageError as error:
        raise error.at(image.place) from None
    return image
