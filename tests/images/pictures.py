"""Pictures that are drawn for the tests, and the means to ask about them."""

import io
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from ouzel.engine.sampler import Sampler


def words(text, size=(640, 300)):
    picture = Image.new("RGB", size, "white")
    font = ImageFont.load_default(size[1] // 3)
    ImageDraw.Draw(picture).text((size[0] / 2, size[1] / 2), text, "black", font, anchor="mm")
    return picture


def disc(colour, size=(333, 401)):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).circle((size[0] / 2, size[1] / 2), min(size) / 3, colour)
    return picture


def chart(heights, size=(700, 500)):
    """A bar for each label."""
    picture = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(40)
    step, base = size[0] / len(heights), size[1] - 70
    for index, (label, height) in enumerate(heights.items()):
        middle = (index + 0.5) * step
        draw.rectangle((middle - step / 3, base * (1 - height), middle + step / 3, base), "navy")
        draw.text((middle, base + 35), label, "black", font, anchor="mm")
    return picture


def noise(width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def saved(picture, format="PNG", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def asking(*parts, role="user"):
    """A message of texts and images."""
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image", "image": part}
        for part in parts
    ]
    return {"role": role, "content": content}


@contextmanager
def recorded_logits():
    """A list that gets the logits from which each token is drawn."""
    rows, draw = [], Sampler.draw

    def recording(sampler, logits, position):
        rows.append(logits.copy())
        return draw(sampler, logits, position)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sampler, "draw", recording)
        yield rows
