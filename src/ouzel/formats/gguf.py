"""One GGUF file: its metadata and its table of tensors."""

from dataclasses import dataclass, replace
from typing import Any

from ouzel.errors import ModelError, quote
from ouzel.formats import ollama
from ouzel.formats.checkpoint import StoredTensor
from ouzel.formats.gguf_values import MAX_NAME_BYTES, ValueReader
from ouzel.formats.problems import check_tensors, damaged, first_bytes, refuse_placeholder
from ouzel.formats.source import Source
from ouzel.formats.weight_types import GGUF_TYPE_NAMES, GGUF_TYPES, unsupported

MAGIC = b"GGUF"
MAX_KEYS = 4096
MAX_TENSORS = 1 << 15  # in one file; the largest models have about 2,000
MAX_DIMENSIONS = 4

_SMALLEST_KEY_BYTES = 13
_SMALLEST_TENSOR_BYTES = 24


@dataclass(frozen=True)
class GgufFile:
    source: Source
    metadata: dict[str, Any]
    tensors: list[StoredTensor]

    def integer(self, key: str, default: int) -> int:
        value = self.metadata.get(key, default)
        if type(value) is not int or value < 0:
            raise damaged(self.source, f"{key} is {quote(value)}, not a count")
        return value


def parse_gguf(source: Source) -> GgufFile:
    """Read and check the header of a file, or of one part of a split model."""
    reader = ValueReader(source)
    _check_start(reader)
    tensor_count, key_count = reader.numbers("QQ")
    reader.check_limit(tensor_count, MAX_TENSORS, "tensors")
    reader.check_limit(key_count, MAX_KEYS, "keys")
    reader.require(key_count * _SMALLEST_KEY_BYTES + tensor_count * _SMALLEST_TENSOR_BYTES)

    file = GgufFile(source, _read_metadata(reader, key_count), [])
    alignment = file.integer("general.alignment", 32)
    if alignment.bit_count() != 1:
        raise damaged(source, f"its alignment of {alignment} is not a power of two")

    # The header counts offsets from its own aligned end.
    architecture = str(file.metadata.get("general.architecture"))
    relative = [_read_tensor(reader, alignment, architecture) for _ in range(tensor_count)]
    data_offset = reader.offset + -reader.offset % alignment
    tensors = [replace(tensor, offset=data_offset + tensor.offset) for tensor in relative]
    check_tensors(source, tensors)
    return GgufFile(source, *ollama.translate(file.metadata, tensors))


def _check_start(reader: ValueReader) -> None:
    source = reader.source
    start = first_bytes(source)
    refuse_placeholder(source, start)
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise ModelError(
            f"{source.name} is not a GGUF file (it starts with {quote(start[:8])}); "
            "give a GGUF file, or a folder of safetensors"
        )
    _, version = reader.numbers("4sI")
    if version in (2 << 24, 3 << 24):
        raise ModelError(f"{source.name} is big-endian; use a little-endian GGUF file")
    if version not in (2, 3):
        raise ModelError(f"{source.name} is GGUF version {version}; use a file of version 2 or 3")


def _read_metadata(reader: ValueReader, key_count: int) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for _ in range(key_count):
        key = reader.string(MAX_NAME_BYTES)
        if key in metadata:
            raise damaged(reader.source, f"the key {quote(key)} appears twice")
        metadata[key] = reader.value()
    return metadata


def _read_tensor(reader: ValueReader, alignment: int, architecture: str) -> StoredTensor:
    name = reader.string(MAX_NAME_BYTES)
    (dimension_count,) = reader.numbers("I")
    reader.check_limit(dimension_count, MAX_DIMENSIONS, "dimensions in a tensor")
    *dimensions, type_id, offset = reader.numbers(f"{dimension_count}QIQ")
    ollama.refuse_first_layout(reader.source, architecture, name, type_id)
    if type_id not in GGUF_TYPES:
        type_name = GGUF_TYPE_NAMES.get(type_id, f"number {type_id}")
        raise unsupported(reader.source.name, name, type_name)
    if offset % alignment:
        raise damaged(reader.source, f"tensor {quote(name)} has the unaligned offset {offset}")
    shape = tuple(reversed(dimensions))  # GGUF names the fastest axis first
    return StoredTensor(name, GGUF_TYPES[type_id], shape, reader.source, offset)
