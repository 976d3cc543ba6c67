"""The definition of each weight type: from its bytes to float32."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.errors import ModelError
from ouzel.formats import planes
from ouzel.formats.checkpoint import StoredTensor, WeightType
from ouzel.formats.weight_types import require_supported

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


def dequantize(data: bytes, type: WeightType) -> Floats:
    """Decode whole blocks into a new, flat array."""
    if type.name not in _DECODERS:
        raise ModelError(f"cannot decode the type {type.name}; use one of {', '.join(_DECODERS)}")
    blocks = np.frombuffer(data, np.uint8).reshape(-1, type.block_bytes)
    if not len(blocks):
        return np.empty(0, np.float32)
    with np.errstate(invalid="ignore"):  # a file may hold an infinite scale
        return _DECODERS[type.name](blocks).reshape(-1)


def read_floats(tensor: StoredTensor) -> Floats:
    """Read and decode a whole tensor."""
    require_supported(tensor)
    data = tensor.source.read(tensor.offset, tensor.nbytes)
    if tensor.planes:
        return planes.decode(tensor, data, read_floats).reshape(tensor.shape)
    return dequantize(data, tensor.type).reshape(tensor.shape)


def _floats(values: NDArray[Any]) -> Floats:
    return values.astype(np.float32)


def _half(blocks: Bytes, offset: int) -> Floats:
    """The float16 at an offset of each block, as [blocks, 1]."""
    return _floats(blocks[:, offset : offset + 2].view("<f2"))


def _unpack(packed: Bytes, bits: int, run: int) -> Bytes:
    """Split bytes into fields of `bits` bits, as [blocks, fields].

    Each `run` bytes give all their lowest fields first, then the next higher ones, and so on.
    """
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(len(packed), -1, 1, run) >> shifts) & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _f32(blocks: Bytes) -> Floats:
    return _floats(blocks.view("<f4"))


def _f16(blocks: Bytes) -> Floats:
    return _half(blocks, 0)


def _bf16(blocks: Bytes) -> Floats:
    """The upper half of a float32."""
    bits = blocks.view("<u2").astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def _q8_0(blocks: Bytes) -> Floats:
    """A scale, and 32 signed bytes."""
    return _half(blocks, 0) * _floats(blocks[:, 2:].view(np.int8))


def _q4_0(blocks: Bytes) -> Floats:
    """A scale, and 32 nibbles centred on 8."""
    return _half(blocks, 0) * (_floats(_unpack(blocks[:, 2:], bits=4, run=16)) - 8)


def _q4_1(blocks: Bytes) -> Floats:
    """A scale, an offset, and 32 nibbles."""
    return _half(blocks, 0) * _floats(_unpack(blocks[:, 4:], bits=4, run=16)) + _half(blocks, 2)


def _q5_0(blocks: Bytes) -> Floats:
    """A scale, and 32 five-bit codes centred on 16."""
    return _half(blocks, 0) * (_five_bit_codes(blocks[:, 2:]) - 16)


def _q5_1(blocks: Bytes) -> Floats:
    """A scale, an offset, and 32 five-bit codes."""
    return _half(blocks, 0) * _five_bit_codes(blocks[:, 4:]) + _half(blocks, 2)


def _five_bit_codes(packed: Bytes) -> Floats:
    """32 top bits, then 32 nibbles."""
    high = _unpack(packed[:, :4], bits=1, run=1)
    return _floats(high * 16 + _unpack(packed[:, 4:], bits=4, run=16))


def _q4_k(blocks: Bytes) -> Floats:
    """16 bytes of scales, and 256 nibbles."""
    return _scale_groups(blocks, _floats(_unpack(blocks[:, 16:], bits=4, run=32)))


def _q5_k(blocks: Bytes) -> Floats:
    """16 bytes of scales, 256 top bits, and 256 nibbles."""
    high = _unpack(blocks[:, 16:48], bits=1, run=32)
    return _scale_groups(blocks, _floats(high * 16 + _unpack(blocks[:, 48:], bits=4, run=32)))


def _scale_groups(blocks: Bytes, codes: Floats) -> Floats:
    """Give 8 groups of 32 codes each their 6-bit scale and minimum, times the block's own two."""
    # Groups 0 to 3 take the low six bits of a byte. Groups 4 to 7 take the two bits left over
    # there, above a nibble of the last four bytes.
    first = blocks[:, 4:12].reshape(-1, 2, 4)  # [blocks, scale or minimum, group]
    nibbles = _unpack(blocks[:, 12:16], bits=4, run=4).reshape(-1, 2, 4)
    factors = _floats(np.concatenate([first & 63, (first >> 6) * 16 + nibbles], axis=2))
    scales = (_half(blocks, 0) * factors[:, 0]).reshape(-1, 8, 1)
    minimums = (_half(blocks, 2) * factors[:, 1]).reshape(-1, 8, 1)
    values: Floats = scales * codes.reshape(-1, 8, 32) - minimums
    return values


def _q6_k(blocks: Bytes) -> Floats:
    """256 nibbles, 256 pairs of top bits, a signed scale for each 16 codes, and the block's."""
    high = _unpack(blocks[:, 128:192], bits=2, run=32)
    codes = _floats(high * 16 + _unpack(blocks[:, :128], bits=4, run=64)) - 32
    scales = _half(blocks, 208) * _floats(blocks[:, 192:208].view(np.int8))  # [blocks, 16]
    return scales[:, :, None] * codes.reshape(-1, 16, 16)


_DECODERS: dict[str, Callable[[Bytes], Floats]] = {
    "F32": _f32,
    "F16": _f16,
    "BF16": _bf16,
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q5_0": _q5_0,
    "Q5_1": _q5_1,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
}
