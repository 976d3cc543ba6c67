import gguf
import numpy as np
import pytest

from ouzel.errors import ModelError
from ouzel.formats import WEIGHT_TYPES, WeightType, dequantize


@pytest.mark.parametrize("name", WEIGHT_TYPES)
@pytest.mark.parametrize("block_count", [1, 33, 1001])
def test_any_bytes_decode_to_the_same_bits_as_in_gguf(name, block_count):
    data = np.random.default_rng(block_count).bytes(block_count * WEIGHT_TYPES[name].block_bytes)
    with np.errstate(invalid="ignore", over="ignore"):
        blocks = np.frombuffer(data, np.uint8)
        expected = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[name])

    values = dequantize(data, WEIGHT_TYPES[name])

    assert (values.dtype, values.shape) == (np.float32, expected.shape)
    assert values.flags.writeable
    is_number = ~np.isnan(expected)  # the payload of a NaN means nothing
    assert np.array_equal(np.isnan(values), ~is_number)
    assert values[is_number].tobytes() == expected[is_number].tobytes()


@pytest.mark.parametrize("name", WEIGHT_TYPES)
def test_no_bytes_decode_to_no_values(name):
    assert dequantize(b"", WEIGHT_TYPES[name]).shape == (0,)


def test_an_unsupported_type_is_not_decoded():
    with pytest.raises(ModelError, match=r"I64.*Q6_K"):
        dequantize(bytes(8), WeightType("I64", 1, 8))
