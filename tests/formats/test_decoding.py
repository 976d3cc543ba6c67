import ctypes

import numpy as np
import pytest

from ouzel.errors import ModelError
from ouzel.formats import WEIGHT_TYPES, WeightType, dequantize
from tests.tiny import gguf_values


@pytest.mark.parametrize("name", WEIGHT_TYPES)
@pytest.mark.parametrize("block_count", [1, 33, 1001])
def test_any_bytes_decode_to_the_same_bits_as_in_gguf(name, block_count):
    data = np.random.default_rng(block_count).bytes(block_count * WEIGHT_TYPES[name].block_bytes)
    with np.errstate(invalid="ignore", over="ignore"):
        blocks = np.frombuffer(data, np.uint8)
        expected = gguf_values(name, blocks)

    values = dequantize(data, WEIGHT_TYPES[name])

    assert (values.dtype, values.shape) == (np.float32, expected.shape)
    assert values.flags.writeable
    is_number = ~np.isnan(expected)  # the payload of a NaN means nothing
    assert np.array_equal(np.isnan(values), ~is_number)
    assert values[is_number].tobytes() == expected[is_number].tobytes()


@pytest.mark.parametrize("name", ["Q2_0", "NVFP4"])
def test_any_bytes_decode_as_in_llama_cpp(peer, name):
    kind, library = WEIGHT_TYPES[name], ctypes.CDLL(min(peer.glob("bin/libggml-base.*")))
    data = np.random.default_rng(0).bytes(1001 * kind.block_bytes)
    expected = np.zeros(1001 * kind.block_values, np.float32)
    decode = library[f"dequantize_row_{name.lower()}"]
    decode(data, expected.ctypes, ctypes.c_int64(len(expected)))
    np.testing.assert_array_equal(dequantize(data, kind), expected)


@pytest.mark.parametrize("name", WEIGHT_TYPES)
def test_no_bytes_decode_to_no_values(name):
    assert dequantize(b"", WEIGHT_TYPES[name]).shape == (0,)


def test_an_unsupported_type_is_not_decoded():
    with pytest.raises(ModelError, match=r"I64.*Q6_K"):
        dequantize(bytes(8), WeightType("I64", 1, 8))
