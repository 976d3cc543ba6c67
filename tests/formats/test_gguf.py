import struct
import time
import tracemalloc

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.errors import ModelError, ReadError
from ouzel.formats import WEIGHT_TYPES, open_checkpoint, read_floats
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.weight_types import require_supported
from tests.formats.files import (
    ARRAYS,
    Memory,
    cut,
    gguf_start,
    gguf_tensor,
    refusal,
    string,
    write_gguf,
)

KEY = gguf_start(key_count=1) + string(b"key")  # a value's type comes next


def string_array(items):
    return struct.pack("<IIQ", 9, 8, len(items)) + b"".join(map(string, items))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tiny.gguf"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_tensors_read_back_as_written(path, version, alignment):
    write_gguf(path, lambda writer: writer.add_custom_alignment(alignment))
    path.write_bytes(b"GGUF" + struct.pack("<I", version) + path.read_bytes()[8:])
    checkpoint = open_checkpoint(path)
    assert (checkpoint.format, list(checkpoint.tensors)) == ("gguf", list(ARRAYS))
    for name, array in ARRAYS.items():
        assert np.array_equal(read_floats(checkpoint.tensors[name]), array)


def test_slices_of_a_quantized_stack_decode_in_place(path):
    kind = gguf.GGMLQuantizationType.Q5_1
    blocks = gguf.quants.quantize(ARRAYS["experts"], kind)
    write_gguf(path, lambda writer: writer.add_tensor("stack", blocks, raw_dtype=kind))
    rows = open_checkpoint(path).tensors["stack"].at(2).between(7, 30)
    assert np.array_equal(read_floats(rows), gguf.quants.dequantize(blocks, kind)[2, 7:30])


def test_small_metadata_becomes_plain_python(path):
    values = {
        **{"uint8": 255, "int8": -1, "uint16": 65535, "int16": -2, "uint32": 2**32 - 1},
        **{"int32": -3, "uint64": 2**64 - 1, "int64": -4, "float32": 0.5, "float64": 0.1},
        **{"bool": True, "string": "déjà 🦦", "array": [[1, 2], ["a"], [True, False], [0.5]]},
    }

    def fill(writer):
        for kind, value in values.items():
            getattr(writer, f"add_{kind}")(kind, value)

    write_gguf(path, fill)
    assert repr(open_checkpoint(path).metadata) == repr({"general.architecture": "tiny", **values})


def test_a_large_vocabulary_parses_quickly_and_stays_in_the_file():
    tokens = [f"▁t{index}" for index in range(262_144)]
    data = gguf_start(key_count=3) + string(b"tokens") + string_array([t.encode() for t in tokens])
    data += string(b"merges") + struct.pack("<IIQ", 9, 8, 515_000) + string(b"ab cde") * 515_000
    data += string(b"scores") + struct.pack("<IIQ", 9, 6, 262_144) + bytes(4 * 262_144)

    start = time.process_time()
    metadata = parse_gguf(Memory(data)).metadata
    assert time.process_time() - start < 1

    assert (metadata["scores"].dtype, len(metadata["merges"])) == (np.float32, 515_000)
    assert not isinstance(metadata["tokens"], list)
    assert list(metadata["tokens"]) == tokens
    assert list(metadata["tokens"]) == tokens  # it can be gone through again


@pytest.mark.parametrize("count", [0, 1, 2000])
def test_bad_utf8_is_replaced(count):
    metadata = parse_gguf(Memory(KEY + string_array([b"a\xff", b""] * count))).metadata
    assert list(metadata["key"]) == ["a\ufffd", ""] * count


@settings(derandomize=True, max_examples=100)
@given(
    st.lists(st.binary(max_size=9) | st.binary(min_size=254, max_size=257), min_size=1, max_size=4)
)
def test_long_arrays_keep_strings_of_any_bytes(strings):
    metadata = parse_gguf(Memory(KEY + string_array(strings * 2000))).metadata
    assert list(metadata["key"]) == [data.decode(errors="replace") for data in strings] * 2000


def test_a_file_that_changes_after_opening_raises(path):
    path.write_bytes(KEY + string_array([b"abc"] * 2000))
    strings = open_checkpoint(path).metadata["key"]
    path.write_bytes(b"\xff" * path.stat().st_size)
    with pytest.raises(ReadError, match="has changed"):
        list(strings)
    cut(path, 1)
    with pytest.raises(ReadError, match="has shrunk"):
        list(strings)


@pytest.mark.parametrize("kind", gguf.GGMLQuantizationType, ids=lambda kind: kind.name)
def test_every_type_is_supported_or_refused_by_name(kind):
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    source = Memory(gguf_start(1) + gguf_tensor([block_values], kind) + bytes(1024))
    if kind.name in WEIGHT_TYPES:
        [tensor] = parse_gguf(source).tensors
        require_supported(tensor)
        assert (tensor.type, tensor.nbytes) == (WEIGHT_TYPES[kind.name], block_bytes)
    else:
        with pytest.raises(ModelError, match=f"'t' in memory .* type {kind.name};.*Q4_K"):
            require_supported(parse_gguf(source).tensors[0])


@pytest.mark.parametrize(("missing", "words"), [(1, "1 byte is"), (5000, "5,000 bytes are")])
def test_a_short_file_says_how_much_is_missing(path, missing, words):
    write_gguf(path)
    cut(path, missing)
    assert f"{path} is truncated: {words} missing" in refusal(path)


def test_a_cut_header_gives_a_lower_bound(path):
    path.write_bytes(KEY + struct.pack("<IQ", 8, 1000) + b"only ten b")
    assert "at least 990 bytes are missing" in refusal(path)


def test_padding_after_the_last_tensor_may_be_missing():
    header = (gguf_start(1) + gguf_tensor([3])).ljust(64, b"\0")
    assert parse_gguf(Memory(header + bytes(12))).tensors[0].offset == 64


ABSURD = {
    "1,152,921,504,606,846,976 tensors": gguf_start(tensor_count=2**60),
    "keys": gguf_start(key_count=2**60),
    "bytes in a string": KEY + struct.pack("<IQ", 8, 2**40),
    "1,048,576 bytes in a string": gguf_start(key_count=1) + struct.pack("<Q", 2**20),
    "array items": KEY + struct.pack("<IIQ", 9, 6, 2**62),
    "bytes, and the limit": KEY + struct.pack("<IIQQ", 9, 8, 2, 2**64 - 1),
    "levels of arrays": KEY + struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 5000,
    "1,025 arrays": KEY + struct.pack("<IIQ", 9, 9, 2**21),
    "unknown type 13": KEY + struct.pack("<I", 13),
    "key '' appears twice": gguf_start(key_count=4000),
    "alignment of 0": gguf_start(0, 1) + string(b"general.alignment") + struct.pack("<I", 4),
    "not a count": gguf_start(0, 1) + string(b"split.count") + struct.pack("<I", 8),
    "dimensions": gguf_start(1) + string(b"t") + struct.pack("<I", 2**31),
    "impossible shape [4294967296,": gguf_start(1) + gguf_tensor([2**32] * 3),
    "impossible shape [0, 32]": gguf_start(1) + gguf_tensor([32, 0]),
    "rows of 128 values": gguf_start(1) + gguf_tensor([128, 2], type_id=12),
    "past the end": gguf_start(1) + gguf_tensor([32], offset=2**63),
    "unaligned": gguf_start(1) + gguf_tensor([32], offset=3),
    "overlaps": gguf_start(2) + gguf_tensor([32]) + gguf_tensor([32], offset=32, name=b"u"),
    "'t' appears twice": gguf_start(2) + gguf_tensor([8]) + gguf_tensor([8], offset=32),
    "type IQ2_KL": gguf_start(1) + gguf_tensor([256], type_id=157),
    "type number 999": gguf_start(1) + gguf_tensor([256], type_id=999),
    r"'\x1b[2J\n": gguf_start(1) + gguf_tensor([0], name=b"\x1b[2J\n" * 200),
    "version 1": gguf_start(version=1),
    "big-endian": gguf_start(version=3 << 24),
}


@pytest.mark.parametrize("cause", ABSURD)
def test_an_absurd_header_is_refused_without_large_allocations(path, cause):
    with path.open("wb") as file:
        file.write(ABSURD[cause])
        file.truncate(1 << 28)  # sparse, and large enough that its size refutes little
    tracemalloc.start()
    try:
        assert cause in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
