"""One safetensors file: a length, a JSON table of tensors, and their bytes."""

from typing import Any

from ouzel.errors import quote
from ouzel.formats.checkpoint import StoredTensor
from ouzel.formats.documents import decode_text, parse_json
from ouzel.formats.problems import (
    check_tensors,
    damaged,
    first_bytes,
    refuse_placeholder,
    truncated,
)
from ouzel.formats.source import Source
from ouzel.formats.weight_types import SAFETENSORS_TYPES, unsupported

MAX_HEADER_BYTES = 24 << 20
MAX_TENSORS = 1 << 17  # in one file; 10 GB of small experts in NVFP4 are 70,000
MAX_DIMENSIONS = 8

_LENGTH_BYTES = 8


def looks_like_safetensors(start: bytes) -> bool:
    """The format has no magic, but it starts with a small length and a brace."""
    return start[4 : _LENGTH_BYTES + 1] == b"\0\0\0\0{"


def parse_safetensors(source: Source) -> list[StoredTensor]:
    """Read and check the header of a file, or of one shard."""
    start = first_bytes(source)
    refuse_placeholder(source, start)
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        cause = f"its header claims {length:,} bytes, and the limit is {MAX_HEADER_BYTES:,}"
        raise damaged(source, cause)
    data_offset = _LENGTH_BYTES + length
    if data_offset > source.size:
        raise truncated(source, data_offset, in_header=True)

    text = decode_text(source, source.read(_LENGTH_BYTES, length))
    # Counted before parsing, which is slow and large.
    if text.count("{") > MAX_TENSORS + 2 or text.count(",") > MAX_TENSORS * MAX_DIMENSIONS:
        raise damaged(source, f"its header has more entries than {MAX_TENSORS:,} tensors need")
    header = parse_json(source, text, unique_keys=True)
    header.pop("__metadata__", None)
    tensors = [_tensor(source, name, entry, data_offset) for name, entry in header.items()]
    check_tensors(source, tensors)
    return tensors


def _tensor(source: Source, name: str, entry: Any, data_offset: int) -> StoredTensor:
    fields = entry if isinstance(entry, dict) else {}
    dtype, shape, offsets = (fields.get(key, 0) for key in ("dtype", "shape", "data_offsets"))
    if not isinstance(dtype, str) or not _are_counts(offsets) or len(offsets) != 2:
        raise damaged(source, f"tensor {quote(name)} has no valid type and place")
    if not _are_counts(shape) or len(shape) > MAX_DIMENSIONS:
        raise damaged(source, f"tensor {quote(name)} has the impossible shape {quote(shape)}")
    if dtype not in SAFETENSORS_TYPES:
        raise unsupported(source.name, name, quote(dtype))

    begin, end = offsets
    tensor = StoredTensor(name, SAFETENSORS_TYPES[dtype], tuple(shape), source, data_offset + begin)
    if tensor.nbytes != end - begin:
        cause = f"tensor {quote(name)} has {end - begin:,} bytes for the shape {quote(shape)}"
        raise damaged(source, cause)
    return tensor


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(type(n) is int and 0 <= n < 1 << 64 for n in values)
