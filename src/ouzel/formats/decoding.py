"""The definition of each weight type: from its bytes to float32."""

from collections.abc import Callable

import numpy as np

from ouzel.errors import ModelError
from ouzel.formats import codebooks, planes
from ouzel.formats.checkpoint import StoredTensor, WeightType
from ouzel.formats.fields import Bytes, Floats, floats, half, in_groups, unpack
from ouzel.formats.weight_types import require_supported


def dequantize(data: bytes, type: WeightType) -> Floats:
    """Decode whole blocks into a new, flat array."""
    if type.name not in _DECODERS:
        raise ModelError(f"cannot decode the type {type.name}; use one of {', '.join(_DECODERS)}")
    blocks = np.frombuffer(data, np.uint8).reshape(-1, type.block_bytes)
    if not len(blocks):
        return np.empty(0, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # a file may hold any scale
        return _DECODERS[type.name](blocks).reshape(-1)


def read_floats(tensor: StoredTensor) -> Floats:
    """Read and decode a whole tensor."""
    require_supported(tensor)
    data = tensor.source.read(tensor.offset, tensor.nbytes)
    if tensor.planes:
        return planes.decode(tensor, data, read_floats).reshape(tensor.shape)
    return dequantize(data, tensor.type).reshape(tensor.shape)


def _f32(blocks: Bytes) -> Floats:
    return floats(blocks.view("<f4"))


def _f16(blocks: Bytes) -> Floats:
    return half(blocks, 0)


def _bf16(blocks: Bytes) -> Floats:
    """The upper half of a float32."""
    bits = blocks.view("<u2").astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def _q8_0(blocks: Bytes) -> Floats:
    """A scale, and 32 signed bytes."""
    return half(blocks, 0) * floats(blocks[:, 2:].view(np.int8))


def _q4_0(blocks: Bytes) -> Floats:
    """A scale, and 32 nibbles centred on 8."""
    return half(blocks, 0) * (floats(unpack(blocks[:, 2:], bits=4, run=16)) - 8)


def _q4_1(blocks: Bytes) -> Floats:
    """A scale, an offset, and 32 nibbles."""
    return half(blocks, 0) * floats(unpack(blocks[:, 4:], bits=4, run=16)) + half(blocks, 2)


def _q5_0(blocks: Bytes) -> Floats:
    """A scale, and 32 five-bit codes centred on 16."""
    return half(blocks, 0) * (_five_bit_codes(blocks[:, 2:]) - 16)


def _q5_1(blocks: Bytes) -> Floats:
    """A scale, an offset, and 32 five-bit codes."""
    return half(blocks, 0) * _five_bit_codes(blocks[:, 4:]) + half(blocks, 2)


def _five_bit_codes(packed: Bytes) -> Floats:
    """32 top bits, then 32 nibbles."""
    high = unpack(packed[:, :4], bits=1)
    return floats(high * 16 + unpack(packed[:, 4:], bits=4, run=16))


def _q2_k(blocks: Bytes) -> Floats:
    """A 4-bit scale and minimum for each 16 codes, 256 codes, and the block's own two."""
    codes = floats(unpack(blocks[:, 16:80], bits=2, run=32))
    scales = half(blocks, 80) * floats(blocks[:, :16] & 15)
    minimums = half(blocks, 82) * floats(blocks[:, :16] >> 4)
    return in_groups(scales, codes) - minimums[:, :, None]


def _q3_k(blocks: Bytes) -> Floats:
    """256 top bits, 256 pairs of low bits, a 6-bit scale for each 16 codes, and the block's."""
    codes = unpack(blocks[:, :32], bits=1, run=32) * 4 + unpack(blocks[:, 32:96], bits=2, run=32)
    high = unpack(blocks[:, 104:108], bits=2, run=4)
    factors = floats(high * 16 + unpack(blocks[:, 96:104], bits=4, run=8)) - 32
    return in_groups(half(blocks, 108) * factors, floats(codes) - 4)


def _q4_k(blocks: Bytes) -> Floats:
    """16 bytes of scales, and 256 nibbles."""
    return _scale_groups(blocks, floats(unpack(blocks[:, 16:], bits=4, run=32)))


def _q5_k(blocks: Bytes) -> Floats:
    """16 bytes of scales, 256 top bits, and 256 nibbles."""
    high = unpack(blocks[:, 16:48], bits=1, run=32)
    return _scale_groups(blocks, floats(high * 16 + unpack(blocks[:, 48:], bits=4, run=32)))


def _scale_groups(blocks: Bytes, codes: Floats) -> Floats:
    """Give 8 groups of 32 codes each their 6-bit scale and minimum, times the block's own two."""
    # Groups 0 to 3 take the low six bits of a byte. Groups 4 to 7 take the two bits left over
    # there, above a nibble of the last four bytes.
    first = blocks[:, 4:12].reshape(-1, 2, 4)  # [blocks, scale or minimum, group]
    nibbles = unpack(blocks[:, 12:16], bits=4, run=4).reshape(-1, 2, 4)
    factors = floats(np.concatenate([first & 63, (first >> 6) * 16 + nibbles], axis=2))
    scales = (half(blocks, 0) * factors[:, 0]).reshape(-1, 8, 1)
    minimums = (half(blocks, 2) * factors[:, 1]).reshape(-1, 8, 1)
    values: Floats = scales * codes.reshape(-1, 8, 32) - minimums
    return values


def _q6_k(blocks: Bytes) -> Floats:
    """256 nibbles, 256 pairs of top bits, a signed scale for each 16 codes, and the block's."""
    high = unpack(blocks[:, 128:192], bits=2, run=32)
    codes = floats(high * 16 + unpack(blocks[:, :128], bits=4, run=64)) - 32
    scales = half(blocks, 208) * floats(blocks[:, 192:208].view(np.int8))  # [blocks, 16]
    return in_groups(scales, codes)


_DECODERS: dict[str, Callable[[Bytes], Floats]] = {
    "F32": _f32,
    "F16": _f16,
    "BF16": _bf16,
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q5_0": _q5_0,
    "Q5_1": _q5_1,
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
    **codebooks.DECODERS,
}
