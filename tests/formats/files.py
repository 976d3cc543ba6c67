"""Small model files, written by the reference packages or byte by byte."""

import json
import struct
import time

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from ouzel.errors import ModelError
from ouzel.formats import open_checkpoint

_RANDOM = np.random.default_rng(0)
ARRAYS = {
    "embedding": _RANDOM.normal(size=(5, 32)).astype(np.float32),
    "norm": _RANDOM.normal(size=32).astype(np.float16),
    "experts": _RANDOM.normal(size=(3, 31, 64)).astype(np.float32),
}
SHARDS = [f"model-{number:05}-of-00003.safetensors" for number in (1, 2, 3)]
INDEX = "model.safetensors.index.json"


class Memory:
    """A source that is not a file. It fails the test if asked for bytes that it lacks."""

    name = "memory"

    def __init__(self, data):
        self.data, self.size = bytes(data), len(data)

    def read(self, offset, length):
        assert 0 <= offset <= offset + length <= self.size
        return self.data[offset : offset + length]


def write_gguf(path, fill=lambda writer: None, **options):
    """Write `ARRAYS` and whatever `fill` adds. Return the path of each part."""
    writer = gguf.GGUFWriter(path, "tiny", **options)
    fill(writer)
    for name, array in ARRAYS.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)


def write_safetensors(folder, *, sharded=False):
    (folder / "config.json").write_text('{"model_type": "tiny"}')
    if not sharded:
        save_file(ARRAYS, folder / "model.safetensors", metadata={"format": "np"})
        return
    weight_map = dict(zip(ARRAYS, SHARDS, strict=True))
    for name, shard in weight_map.items():
        save_file({name: ARRAYS[name]}, folder / shard)
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))


def string(data):
    return struct.pack("<Q", len(data)) + data


def gguf_start(tensor_count=0, key_count=0, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensor_count, key_count)


def gguf_tensor(dimensions, type_id=0, offset=0, name=b"t"):
    count = len(dimensions)
    return string(name) + struct.pack(f"<I{count}QIQ", count, *dimensions, type_id, offset)


def cut(path, missing_bytes):
    path.write_bytes(path.read_bytes()[:-missing_bytes])


def refusal(path):
    """The message with which `path` is refused: one short line, in under a second."""
    start = time.process_time()
    with pytest.raises(ModelError) as caught:
        open_checkpoint(path)
    assert time.process_time() - start < 1
    message = str(caught.value)
    assert message.isprintable()
    assert "; " in message
    assert len(message) < 700
    return message
