"""Image files as people have them."""

import base64
import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from PIL import ImageOps

from ouzel.chat.image_parts import as_image
from ouzel.images import decoding
from ouzel.images.source import MOST_FILE_BYTES, Image, ImageError, Size
from ouzel.images.tiling import Tiling
from tests.images.pictures import chart, noise, saved

PICTURE = chart({"a": 0.3, "b": 0.9}, (240, 160))
PIXELS = np.asarray(PICTURE)
GREY = np.asarray(PICTURE.convert("L"))


def pixels_of(source):
    image = Image(source)
    size = decoding.read_header(image).size
    decoding.check(image)
    (view,) = decoding.views(image, Tiling((size,), "BICUBIC", size, Size(1, 1), ""))
    return view


def assert_looks_like(actual, expected, mean_error=0):
    assert actual.shape == (*expected.shape[:2], 3)
    assert np.abs(actual - np.atleast_3d(expected).astype(float)).mean() <= mean_error


def with_orientation(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return exif


def png_header(width, height):
    """A file that claims a size, and has no pixels."""
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def heic(picture, **options):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(picture).save(file := io.BytesIO(), quality=90, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "mode", "options", "mean_error"),
    [
        ("PNG", "RGB", {}, 0),
        ("BMP", "RGB", {}, 0),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}, 0),
        ("WEBP", "RGB", {"lossless": True}, 0),
        ("WEBP", "RGB", {}, 3),
        ("AVIF", "RGB", {}, 3),
        ("JPEG", "RGB", {"progressive": True}, 3),
        ("JPEG", "CMYK", {}, 3),
        ("PNG", "P", {}, 8),  # which is dithered
    ],
)
def test_each_format_gives_the_picture(format, mode, options, mean_error):
    file = saved(PICTURE.convert(mode), format, **options)
    assert_looks_like(pixels_of(file), PIXELS, mean_error)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_its_exif_says(format, orientation):
    file = saved(PICTURE, format, exif=with_orientation(orientation))
    expected = np.asarray(ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(file))))
    assert expected.shape[:2] == ((240, 160) if orientation > 4 else (160, 240))
    assert_looks_like(pixels_of(file), expected)
    assert_looks_like(pixels_of(PIL.Image.open(io.BytesIO(file))), expected)


def test_a_heic_photo_is_turned_once():
    assert_looks_like(pixels_of(heic(PICTURE)), PIXELS, 3)
    turned = heic(PICTURE, exif=with_orientation(6).tobytes())
    assert_looks_like(pixels_of(turned), np.rot90(PIXELS, -1), 3)


def test_heic_without_its_package_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        pixels_of(b"\0\0\0\x18ftypheic" + bytes(40))


def test_damaged_exif_is_no_fault(recwarn):
    file = saved(PICTURE, "JPEG", exif=b"Exif\0\0II*\0\xff\xff\0\0nonsense")
    assert_looks_like(pixels_of(file), PIXELS, 3)
    assert not recwarn


@pytest.mark.parametrize(
    ("format", "values"),
    [
        ("PNG", GREY.astype(np.uint16) * 257),
        ("TIFF", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("TIFF", GREY.astype(np.int32) * 257),
        ("TIFF", GREY.astype(np.float32) / 255),
    ],
)
def test_deep_greys_are_scaled_and_not_clipped(format, values):
    assert_looks_like(pixels_of(saved(PIL.Image.fromarray(values), format)), GREY)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_is_white(mode):
    ink = PIL.Image.new("RGBA", PICTURE.size, (0, 0, 0, 0))
    ink.putalpha(PIL.Image.fromarray(255 - GREY))
    file = saved(ink.quantize() if mode == "P" else ink.convert(mode))
    assert_looks_like(pixels_of(file), GREY, 1 if mode == "P" else 0)


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame(format):
    file = saved(PICTURE, format, save_all=True, append_images=[noise(240, 160)], lossless=True)
    assert_looks_like(pixels_of(file), PIXELS, 1)


def test_base64_may_be_wrapped_unpadded_or_in_the_url_alphabet():
    file = saved(picture := noise(20, 11))
    for text in (base64.encodebytes(file), base64.urlsafe_b64encode(file).rstrip(b"=")):
        assert_looks_like(pixels_of(f"data:image/png;base64,{text.decode()}"), np.asarray(picture))


def test_a_pil_image_is_left_as_it_was():
    picture = PIL.Image.open(io.BytesIO(saved(PICTURE.convert("RGBA"), exif=with_orientation(6))))
    pixels_of(picture)
    assert (picture.mode, picture.size, picture.getpixel((0, 0))) == (
        "RGBA",
        (240, 160),
        (255,) * 4,
    )


def test_a_buffer_is_read_whole_in_every_turn():
    PICTURE.save(buffer := io.BytesIO(), "PNG")
    for _ in range(2):
        assert_looks_like(pixels_of(as_image(buffer, "a message").source), PIXELS)


def test_what_python_gives_by_mistake_gets_a_short_error(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    with PIL.Image.open(tmp_path / "a.png") as closed:
        pass
    bare = Path(base64.b64encode(saved(PICTURE)).decode())
    for source, cause in ((closed, "closed"), (PIXELS, "type ndarray"), (bare, "if it is base64")):
        with pytest.raises(ImageError, match=cause) as refusal:
            Image(source).digest()
        assert len(str(refusal.value)) < 150


def test_a_pil_images_digest_covers_every_pixel_and_the_palette():
    picture = noise(700, 900).quantize(16)
    repainted, changed = picture.copy(), picture.copy()
    repainted.putpalette(picture.getpalette()[::-1])
    changed.putpixel((699, 899), picture.getpixel((699, 899)) ^ 1)
    digests = [Image(one).digest() for one in (picture, picture.copy(), repainted, changed)]
    assert (digests[0] == digests[1], len(set(digests))) == (True, 3)


@pytest.mark.parametrize("size", [(9000, 9000), (10_000, 10_000), (60_000, 60_000)])
def test_too_many_pixels_are_refused_by_the_header(size, recwarn):
    with pytest.raises(ImageError, match="over the limit of 80 megapixels; shrink it"):
        decoding.read_header(Image(png_header(*size)))
    assert not recwarn


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.png").open("wb") as file:
        file.truncate(MOST_FILE_BYTES + 1)
    with pytest.raises(ImageError, match="over the limit of 64 MiB"):
        decoding.read_header(Image(path))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF"])
def test_damage_gives_pixels_or_a_one_line_error(format):
    file, random, refusals = saved(noise(40, 30), format), np.random.default_rng(0), []
    for attempt in range(40):
        damaged = bytearray(file[: random.integers(len(file))] if attempt % 2 else file)
        for at in random.integers(min(200, len(damaged)), size=3) if damaged else ():
            damaged[at] ^= 1 << random.integers(4)
        try:
            if max(decoding.read_header(Image(bytes(damaged))).size) < 1000:
                assert pixels_of(bytes(damaged)).shape[2] == 3
        except ImageError as error:
            refusals.append(str(error))
    assert len(refusals) >= 15
    assert all(message.isprintable() and "; " in message for message in refusals)


def test_a_format_that_would_run_a_program_is_not_opened():
    with pytest.raises(ImageError, match="is not JPEG, PNG"):
        decoding.read_header(Image(saved(PICTURE, "EPS")))


_MEASURE = """
import pathlib, sys
from ouzel.images import decoding
from ouzel.images.source import Image, Size
from ouzel.images.tiling import Tiling
from ouzel.memory.process import peak_resident_bytes, resident_bytes
image, view = Image(pathlib.Path(sys.argv[1])), Size(912, 672)
header, tiling = decoding.read_header(image), Tiling((view,), "BICUBIC", view, Size(1, 1), "")
before = resident_bytes()
decoding.views(image, tiling)
print(peak_resident_bytes() - before, decoding.views_bytes(header, tiling))
"""


@pytest.mark.parametrize(("format", "mode"), [("PNG", "RGB"), ("PNG", "L"), ("TIFF", "1")])
def test_an_opaque_scan_borrows_little_more_than_its_pixels(format, mode):
    header = decoding.read_header(Image(saved(PIL.Image.new(mode, (2000, 2000)), format)))
    assert 4 < header.decoding_bytes / 2000**2 < 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "CMYK", {"progressive": True}),
        ("PNG", "RGB", {"compress_level": 1}),
        ("PNG", "RGB", {"compress_level": 1, "exif": b""}),
        ("PNG", "P", {"compress_level": 1, "exif": b""}),
        ("BMP", "L", {}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "L", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("PNG", "RGBA", {"compress_level": 1}),
        ("PNG", "LA", {"compress_level": 1}),
        ("PNG", "I;16", {"compress_level": 1}),
        ("WEBP", "RGBA", {"method": 0}),
        ("TIFF", "RGBA", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("AVIF", "RGBA", {"speed": 10}),
        ("HEIC", "RGB", {"enc_params": {"preset": "ultrafast"}}),
    ],
)
def test_decoding_takes_no_more_memory_than_is_borrowed(tmp_path, format, mode, options):
    picture = PICTURE.resize((3000, 2000)).convert("L" if mode == "I;16" else mode).convert(mode)
    options = {"exif": with_orientation(6).tobytes()} | options
    file = heic(picture, **options) if format == "HEIC" else saved(picture, format, **options)
    (path := tmp_path / "picture").write_bytes(file)
    result = subprocess.run([sys.executable, "-c", _MEASURE, path], capture_output=True, check=True)
    used, borrowed = map(int, result.stdout.split())
    print(f"{format} {mode}: {used >> 20} of {borrowed >> 20} MiB")
    assert borrowed / 4 < used <= borrowed


@pytest.mark.slow
def test_no_front_imports_pillow_at_its_start():
    """So no command pays for it before its first image. openpyxl imports it, for a workbook."""
    code = """
import importlib, pathlib, sys, ouzel
root, optional = pathlib.Path(ouzel.__file__).parent, ("ray", "openpyxl")
sys.modules.update(dict.fromkeys(optional))
for package in ("cli", "server", "batch", "diagnostics", "llm"):
    for path in (root / package).rglob("[a-z]*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        try:
            importlib.import_module(".".join(parts))
        except ModuleNotFoundError as error:
            assert error.name.startswith(optional), error
print("ouzel.server.media" in sys.modules, "PIL" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "False"], result.stderr
