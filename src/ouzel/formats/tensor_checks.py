"""The checks that a table of tensors must pass, in any format."""

import math
from collections.abc import Iterable, Sequence

from ouzel.errors import quote
from ouzel.formats.checkpoint import StoredTensor
from ouzel.formats.problems import damaged, truncated
from ouzel.formats.source import Source

# A tensor that ends beyond this points to a damaged header, not to a short download.
MAX_FILE_BYTES = 1 << 44


def check_tensors(source: Source, tensors: Sequence[StoredTensor]) -> None:
    """Check that each tensor has a possible shape, and bytes of its own inside the file."""
    end = 0
    for tensor in sorted(tensors, key=lambda tensor: tensor.offset):
        if fault := _fault(tensor, end):
            raise damaged(source, f"tensor {quote(tensor.name)} {fault}")
        end = tensor.offset + tensor.nbytes
    if end > source.size:
        raise truncated(source, end)


def by_name(tensors: Iterable[StoredTensor]) -> dict[str, StoredTensor]:
    """Join the tensors of one file or several."""
    table: dict[str, StoredTensor] = {}
    for tensor in tensors:
        if table.setdefault(tensor.name, tensor) is not tensor:
            raise damaged(tensor.source, f"tensor {quote(tensor.name)} appears twice in the model")
    return table


def _fault(tensor: StoredTensor, previous_end: int) -> str | None:
    shape, type = tensor.shape, tensor.type
    if min(shape, default=1) < 1 or math.prod(shape) > MAX_FILE_BYTES:
        return f"has the impossible shape {quote(list(shape))}"
    if (columns := shape[-1] if shape else 1) % type.block_values:
        return f"has rows of {columns} values, but {type.name} needs blocks of {type.block_values}"
    if tensor.offset + tensor.nbytes > MAX_FILE_BYTES:
        return f"lies far past the end, at offset {quote(tensor.offset)}"
    if tensor.offset < previous_end:
        return "overlaps another"
    return None
