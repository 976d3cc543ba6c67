"""What can be wrong with a file or its tensors in any format, and how to say it in one line."""

import math
from collections.abc import Iterable, Sequence

from ouzel.errors import ModelError, quote
from ouzel.formats.checkpoint import StoredTensor
from ouzel.formats.source import Source

# A tensor that ends beyond this points to a damaged header, not to a short download.
MAX_FILE_BYTES = 1 << 44


def damaged(source: Source, cause: str) -> ModelError:
    return ModelError(f"{source.name} is damaged: {cause}; download it again")


def truncated(source: Source, needed_bytes: int, *, in_header: bool = False) -> ModelError:
    """The error for a short file. A cut header gives only a lower bound on what is missing."""
    missing = needed_bytes - source.size
    amount = "1 byte is" if missing == 1 else f"{missing:,} bytes are"
    cause = f" inside its header: at least {amount}" if in_header else f": {amount}"
    return ModelError(f"{source.name} is truncated{cause} missing; download it again")


def refuse_placeholder(source: Source, start: bytes) -> None:
    """Refuse what a failed download leaves in place of a file, given the file's first bytes."""
    if not start:
        raise ModelError(f"{source.name} is empty; download it again")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(
            f"{source.name} is a Git LFS pointer, not the file itself; "
            "run `git lfs pull` in its folder"
        )
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html", b"<?xml")):
        raise ModelError(
            f"{source.name} is a web page, not a model file; download it again from a direct link"
        )
    if start.startswith(b"\x00\x05\x16\x07\x00\x02\x00\x00"):
        raise ModelError(
            f"{source.name} holds only macOS file attributes; use the file without '._' in its name"
        )


def first_bytes(source: Source) -> bytes:
    """Enough of a file's start to tell what it is."""
    return source.read(0, min(source.size, 64))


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
