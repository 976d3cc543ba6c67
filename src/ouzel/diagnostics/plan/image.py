"""What one photo costs: its tokens, its time, and the budget in which it can be read."""

import math
from dataclasses import dataclass

from ouzel.diagnostics.plan.microbenchmarks import time_products
from ouzel.diagnostics.plan.speed import tower_seconds_on_gpu
from ouzel.errors import ModelError
from ouzel.graph import nodes, vision
from ouzel.hub import ModelHeaders
from ouzel.images.source import Size
from ouzel.images.tiling import Tiling
from ouzel.llm.config import EngineConfig
from ouzel.llm.encoder import Encoder
from ouzel.llm.images import image_cost
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import Plan
from ouzel.memory.inventory import stored_bytes

PHOTO = Size(4000, 3000)
_JPEG_BYTES = 10  # for each pixel, while a phone's JPEG is decoded


@dataclass(frozen=True, kw_only=True)
class ImageEstimate:
    """The fields are keys of `ouzel plan --json`."""

    tokens: int | None = None
    tower_bytes: int | None = None  # of weights, which stream if the budget has no room for them
    tower_seconds: float | None = None
    smallest_budget_bytes: int | None = None
    smallest_gpu_budget_bytes: int | None = None  # if the tower runs on a GPU
    problem: str | None = None  # why the model cannot read images as it is; the rest is then None


def estimate_image(
    model: WeightlessModel,
    headers: ModelHeaders,
    config: EngineConfig,
    plan: Plan,
    context: int,
    speeds: tuple[float, float] | None,
) -> ImageEstimate | None:
    """None for a family that reads only text. `context` is the tokens besides the photo's.

    `speeds` are the bandwidths of the GPU's memory and of the disk, if the model runs on a GPU.
    """
    if not (finder := model.towers).kind:
        return None
    if headers.lacks_tower:
        return ImageEstimate(problem="this repository has no mmproj file for the model")
    from ouzel.images.decoding import Header, views_bytes

    try:
        opened = headers.open_tower and finder.kind(headers.open_tower(), model.text_width)
        encoder = Encoder(opened or finder.find(), threads=1, on_gpu=bool(plan.on_gpu))
    except ModelError as error:
        return ImageEstimate(problem=str(error))
    tiling = encoder.tower.tile(PHOTO, config.image_tokens)
    header = Header(PHOTO, 1, _JPEG_BYTES * PHOTO.width * PHOTO.height)
    cost = image_cost(encoder, plan, tiling, views_bytes(header, tiling))
    nbytes, length = cost.values_bytes + cost.working_bytes, context + tiling.tokens
    gpu = plan.on_gpu
    gpu_budget = gpu.needs.smallest_budget(length, cost.working_gpu_bytes) if gpu else None
    return ImageEstimate(
        tokens=tiling.tokens,
        tower_bytes=encoder.weight_bytes,
        tower_seconds=_tower_seconds(encoder, tiling, config, speeds),
        smallest_budget_bytes=model.needs.smallest_budget(length, nbytes),
        smallest_gpu_budget_bytes=gpu_budget,
    )


def _tower_seconds(
    encoder: Encoder, tiling: Tiling, config: EngineConfig, speeds: tuple[float, float] | None
) -> float:
    """Rough: on a CPU the tower's products are timed, and attention is taken to be as fast."""
    tower = encoder.tower
    program, patches = tower.record(), tiling.view_tokens * tower.merge**2
    attentions = program.all(vision.AttendPatches)
    multiplications = sum(2 * patches**2 * op.inputs[0].width for op in attentions)
    weight_count = weight_bytes = 0
    for op in program.all(nodes.Matmul):
        count = sum(math.prod(matrix.shape) for matrix in op.matrices)
        multiplications += count * (tiling.view_tokens if op.inputs[0].is_output else patches)
        weight_count += count
        weight_bytes += stored_bytes(op.matrices)
    if speeds:
        return tower_seconds_on_gpu(2 * tiling.view_count * multiplications, weight_bytes, *speeds)
    _, byte_and_row = time_products(program, config)
    return tiling.view_count * multiplications * byte_and_row * weight_bytes / weight_count
