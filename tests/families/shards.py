"""Safetensors shards written byte by byte, in ways that no library offers."""

import json
import math
import struct
from typing import NamedTuple

INDEX = "model.safetensors.index.json"
_VALUE_BYTES = {
    "I64": 8, "F32": 4, "U32": 4, "BF16": 2, "F16": 2, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E8M0": 1,
    "I32": 4,
}  # fmt: skip


class Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: bytes | None = None  # None leaves a hole in the file, which reads as zeros
    repeats: int = 1  # of `data`. Any bytes that are left are a hole

    @property
    def nbytes(self):
        return math.prod(self.shape) * _VALUE_BYTES[self.dtype]


def read_shards(folder):
    import safetensors

    return {
        name: Entry(tensor["dtype"], tuple(tensor["shape"]), bytes(tensor["data"]))
        for path in folder.glob("*.safetensors")
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


def write_shards(folder, entries, *, count=3, odd=False, writer="pt"):
    """Replace the folder's weights. Names that sort next to each other go to different shards.

    With `odd`, every tensor starts at an odd offset.
    """
    for path in folder.glob("*.safetensors"):
        path.unlink()
    weight_map = {}
    for index in range(count):
        file_name = f"model-{index + 1:05}-of-{count:05}.safetensors"
        shard = {name: entries[name] for name in sorted(entries)[index::count]}
        _write_shard(folder / file_name, shard, odd, writer)
        weight_map |= dict.fromkeys(shard, file_name)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


def _write_shard(path, entries, odd, writer):
    header, end = {"__metadata__": {"format": writer}}, 0
    for name, entry in entries.items():
        start, end = end, end + entry.nbytes
        header[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + odd)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for entry in entries.values():
            left = entry.nbytes
            for _ in range(entry.repeats if entry.data else 0):
                left -= file.write(entry.data[:left])
            file.seek(left, 1)
        file.truncate()
