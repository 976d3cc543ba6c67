"""Private copies of a chat's images, on disk: the originals may change, and memory is scarce."""

import shutil
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ouzel.atomic import private_file
from ouzel.errors import RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.images.source import Image, ImageError


class Album:
    """`close` deletes the copies."""

    def add(self, image: Image) -> Image:
        try:
            with image.open() as original:
                path = private_file(Path(self._folder.name))
                with path.open("wb") as copy:
                    shutil.copyfileobj(original, copy)
                    copy.flush()
                    drop_from_page_cache(copy.fileno())
        except ImageError as error:
            raise error.at(image.place) from None
        except OSError as error:
            cause = f"cannot copy the image in {image.place}: {error.strerror}"
            raise RequestError(f"{cause}; set TMPDIR to a folder with room") from None
        return replace(image, source=path)

    def close(self) -> None:
        if "_folder" in vars(self):
            self._folder.cleanup()

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="ouzel-", ignore_cleanup_errors=True)
