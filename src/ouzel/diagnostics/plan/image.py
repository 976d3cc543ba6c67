"""What one photo costs: its tokens, and the budget in which it can be read."""

from dataclasses import dataclass

from ouzel.errors import ModelError
from ouzel.hub import ModelHeaders
from ouzel.images.source import Size
from ouzel.llm.encoder import Encoder
from ouzel.llm.images import image_cost
from ouzel.llm.weightless import WeightlessModel

PHOTO = Size(4000, 3000)
_JPEG_BYTES = 10  # for each pixel, while a phone's JPEG is decoded


@dataclass(frozen=True, kw_only=True)
class ImageEstimate:
    """The fields are keys of `ouzel plan --json`."""

    tokens: int | None = None
    tower_bytes: int | None = None  # of weights, which stream if the budget has no room for them
    smallest_budget_bytes: int | None = None
    problem: str | None = None  # why the model cannot read images as it is; the rest is then None


def estimate_image(
    model: WeightlessModel, headers: ModelHeaders, most_tokens: int | None, context: int
) -> ImageEstimate | None:
    """None for a family that reads only text. `context` is the tokens besides the photo's."""
    if not (finder := model.towers).kind:
        return None
    if not model.device.runs_images:
        return ImageEstimate(problem="CUDA cannot read them; use --device cpu")
    if headers.lacks_tower:
        return ImageEstimate(problem="this repository has no mmproj file for the model")
    from ouzel.images.decoding import Header, views_bytes

    try:
        opened = headers.open_tower and finder.kind(headers.open_tower(), model.text_width)
        encoder = Encoder(opened or finder.find(), threads=1)
    except ModelError as error:
        return ImageEstimate(problem=str(error))
    tiling = encoder.tower.tile(PHOTO, most_tokens)
    header = Header(PHOTO, 1, _JPEG_BYTES * PHOTO.width * PHOTO.height)
    cost = image_cost(encoder, model.needs, tiling, views_bytes(header, tiling))
    nbytes = cost.values_bytes + cost.working_bytes
    return ImageEstimate(
        tokens=tiling.tokens,
        tower_bytes=encoder.weight_bytes,
        smallest_budget_bytes=model.needs.smallest_budget(context + tiling.tokens, nbytes),
    )
