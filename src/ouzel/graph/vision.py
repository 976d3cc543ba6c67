"""The ops that only a vision tower has. Its step is one image, with a row for each patch."""

from ouzel.graph.attributes import Gating
from ouzel.graph.ops import gate
from ouzel.graph.program import Op, Tensor


class ImageRows(Op):
    """the step's image -> its values, a row for each patch, left to right and then downward"""


class AttendPatches(Op):
    """queries, keys, values -> attention in which every row sees all rows. Nothing is cached."""

    head_size: int
    scale: float


class MergePatches(Op):
    """x -> an output row for each square of patches: their rows side by side, or else their sum"""

    side: int  # of a square, in patches


class ExactGelu(Op):
    """x -> x times the normal distribution's probability of a value below x"""


def image_rows(patches: Tensor, width: int) -> Tensor:
    return patches.emit(ImageRows((), (patches.like(width),)))


def attend(queries: Tensor, keys: Tensor, values: Tensor, head_size: int, scale: float) -> Tensor:
    assert queries.width == keys.width == values.width
    assert queries.width % head_size == 0
    return queries.emit(AttendPatches((queries, keys, values), (queries.like(),), head_size, scale))


def merge(x: Tensor, side: int, *, sums: bool = False) -> Tensor:
    merged = Tensor(x.width * (1 if sums else side * side), x.tape, is_output=True)
    return x.emit(MergePatches((x,), (merged,), side))


def gelu(x: Tensor, *, is_exact: bool = False) -> Tensor:
    if is_exact:
        return x.emit(ExactGelu((x,), (x.like(),)))
    return gate(x, x, Gating("gelu", limit=0, offset=1))  # so clamped, the gated x is 1
