"""From an image's file to upright RGB pixels, with Pillow."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import product
from typing import BinaryIO, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.Image import Image as Picture
from PIL.Image import Transpose

from ouzel.errors import one_line
from ouzel.images.source import Image, ImageError, Size, is_pil_image
from ouzel.images.tiling import Tiling

MOST_PIXELS = 80_000_000
VERSION = PIL.__version__  # another release may give other pixels

# Pillow knows more, but some of those run other programs. It tries them in this order.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ORIENTATION = 0x0112  # EXIF's tag
_TURNS = {
    2: Transpose.FLIP_LEFT_RIGHT, 3: Transpose.ROTATE_180, 4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE, 6: Transpose.ROTATE_270, 7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}  # fmt: skip
_QUARTER_TURNS = (5, 6, 7, 8)
# Peak bytes for a pixel. Pillow keeps 4, each change makes a copy, and decoders have their own.
_BASELINE_JPEG_BYTES, _USUAL_BYTES = 8, 13
_OPAQUE_BYTES = {"RGB": 4, "L": 5, "1": 5, "P": 5}  # by mode, if nothing else is kept
_GREY_TIFF_BYTES = 6  # one strip may be the whole image
_TURNING_BYTES = 8
_CODEC_BYTES = {"WEBP": 20, "HEIF": 20, "AVIF": 24, "TIFF": 20}
_DECODER_BYTES = 4 << 20  # whatever the size

_warnings_lock = threading.Lock()  # the filters of warnings are the whole process's


class Header(NamedTuple):
    size: Size  # when it is upright
    orientation: int
    decoding_bytes: int  # at the peak


def read_header(image: Image) -> Header:
    """Decodes nothing, and refuses an image of too many pixels."""
    with _opened(image) as (_, header):
        return header


def check(image: Image) -> None:
    """Decode an image, since nothing else shows whether it is damaged."""
    with _opened(image) as (picture, _):
        _in_rgb(picture)


def views(image: Image, tiling: Tiling) -> list[NDArray[np.uint8]]:
    """What the tower sees: each view's pixels, as [height, width, 3]."""
    resampling = PIL.Image.Resampling[tiling.filter]
    with _opened(image) as (original, header):
        picture = _in_rgb(original)
        if picture is not original and original is not image.source:
            original.close()
        if header.orientation in _TURNS:
            picture = picture.transpose(_TURNS[header.orientation])
            if original is not image.source:
                original.close()
        for size in tiling.sizes:
            picture = picture.resize(size, resampling)
    width, height = tiling.view
    corners = product(range(0, picture.height, height), range(0, picture.width, width))
    parts = [np.asarray(picture.crop((x, y, x + width, y + height))) for y, x in corners]
    return [*parts, np.asarray(picture.resize(tiling.view, resampling))] if parts[1:] else parts


def views_bytes(header: Header, tiling: Tiling) -> int:
    """The peak memory of `views`. A resize changes the width first, into a copy."""
    widest = max(size.width for size in tiling.sizes)
    tallest = max(size.height for size in tiling.sizes)
    return header.decoding_bytes + 4 * widest * (header.size.height + 3 * tallest)


@contextmanager
def _opened(image: Image) -> Iterator[tuple[Picture, Header]]:
    """The first frame, not yet decoded. Within the block, a failure means a damaged image."""
    try:
        with ExitStack() as stack:
            with _warnings_lock, warnings.catch_warnings(action="ignore"):
                picture = image.source
                if not is_pil_image(picture):
                    file: BinaryIO = image.open()
                    picture = stack.enter_context(closing(_open(stack.enter_context(file))))
                header = _header(picture, image.file_bytes)
            yield picture, header
    except (ImageError, MemoryError):
        raise
    except PIL.Image.DecompressionBombError:
        raise _too_large("too many pixels") from None
    except PIL.UnidentifiedImageError:
        cause = "is damaged, or is not JPEG, PNG, GIF, BMP, WebP, TIFF, AVIF or HEIC"
        raise ImageError(cause, "save it in one of those formats") from None
    except Exception as error:  # decoders raise OSError, SyntaxError, EOFError and much else
        raise ImageError(f"is damaged ({one_line(error)})", "save it again") from None


def _open(file: BinaryIO) -> Picture:
    start = file.read(32)
    file.seek(0)
    if start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS and b"avif" not in start:
        try:
            from pillow_heif import HeifImageFile
        except ImportError:  # it is an extra, since its wheels are under the GPL
            remedy = "run `pip install pillow-heif`, or save it as JPEG"
            raise ImageError("is HEIC, which needs another package", remedy) from None
        picture: Picture = HeifImageFile(file)  # type: ignore[no-untyped-call]
        return picture
    return PIL.Image.open(file, formats=_FORMATS)


def _header(picture: Picture, file_bytes: int) -> Header:
    width, height = picture.size
    if width * height > MOST_PIXELS:
        raise _too_large(f"{width} by {height} pixels")
    if not width * height:
        raise ImageError("has no pixels", "give another")
    orientation = _orientation(picture)
    size = Size(height, width) if orientation in _QUARTER_TURNS else Size(width, height)
    pixel_bytes = max(_pixel_bytes(picture), _TURNING_BYTES if orientation in _TURNS else 0)
    return Header(size, orientation, pixel_bytes * width * height + 3 * file_bytes + _DECODER_BYTES)


def _pixel_bytes(picture: Picture) -> int:
    """Scans and screenshots are the largest images, and most of them are opaque."""
    is_plain = picture.mode in _OPAQUE_BYTES and not picture.has_transparency_data
    if picture.format in ("JPEG", "MPO"):
        return _USUAL_BYTES if picture.info.get("progressive") else _BASELINE_JPEG_BYTES
    if is_plain and picture.format in ("PNG", "BMP", None):
        return _OPAQUE_BYTES[picture.mode]
    if is_plain and picture.format == "TIFF" and picture.mode != "RGB":
        return _GREY_TIFF_BYTES
    return _CODEC_BYTES.get(picture.format or "", _USUAL_BYTES)


def _orientation(picture: Picture) -> int:
    """EXIF's, or 1. Viewers show an image whose EXIF is damaged, so that is no fault."""
    if picture.format == "TIFF":  # which Pillow turns itself
        return 1
    try:  # PNG's own method would decode the pixels, to look behind them
        orientation = Picture.getexif(picture).get(_ORIENTATION)
    except Exception:
        return 1
    return orientation if isinstance(orientation, int) else 1


def _in_rgb(picture: Picture) -> Picture:
    """What is transparent becomes white, as on a page."""
    picture.load()
    if picture.mode.startswith("I") or picture.mode == "F":  # which `convert` would clip at 255
        top = 65535 if picture.mode.startswith("I;16") else _full_scale(picture)
        picture = picture.convert("F").point(lambda value: value * (255 / top) + 0.5).convert("L")
        picture.info.clear()
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    page = PIL.Image.new("RGB", picture.size, "white")
    page.paste(layer, mask=layer)
    return page


def _full_scale(picture: Picture) -> float:
    """White, in a picture of 32-bit integers or floats, for which nothing states it."""
    brightest = picture.getextrema()[1]
    assert not isinstance(brightest, tuple)
    return next((top for top in (1, 255, 65535) if brightest <= top), brightest)


def _too_large(amount: str) -> ImageError:
    return ImageError(
        f"has {amount}, over the limit of {MOST_PIXELS // 10**6} megapixels", "shrink it"
    )
