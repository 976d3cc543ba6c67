"""The definition of each GGUF weight type: from its bytes to float32."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.errors import ModelError
from ouzel.formats import planes
from ouzel.formats.checkpoint import Factor, Floats, StoredTensor, WeightType
from ouzel.formats.weight_types import WEIGHT_TYPES, require_supported

Bytes = NDArray[np.uint8]
Integers = NDArray[np.integer[Any]]

_RUN_BYTES = 64 << 10  # factors that lie this near each other come in one read


def dequantize(data: bytes, type: WeightType) -> Floats:
    """Decode whole blocks into a new, flat array."""
    if type.name not in WEIGHT_TYPES:
        known = ", ".join(WEIGHT_TYPES)
        raise ModelError(f"cannot decode the type {type.name}; use one of {known}")
    blocks = np.frombuffer(data, np.uint8).reshape(-1, type.block_bytes)
    if not len(blocks):
        return np.empty(0, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # a file may hold any scale
        return _decode(type.name, blocks).reshape(-1)


def read_floats(tensor: StoredTensor) -> Floats:
    """Read and decode a whole tensor."""
    require_supported(tensor)
    data = tensor.source.read(tensor.offset, tensor.nbytes)
    if tensor.planes:
        values = planes.decode(tensor, data, read_floats)
    else:
        values = dequantize(data, tensor.type)
    if tensor.factor:
        factors = read_factors([tensor.factor])
        with np.errstate(invalid="ignore", over="ignore"):
            values = values.reshape(len(factors), -1) * factors[:, None]
    return values.reshape(tensor.shape)


def read_factors(factors: Sequence[Factor]) -> Floats:
    """All their numbers in turn, as multipliers. A model may have 70,000, so reads are shared."""
    values: dict[Factor, Floats] = {}
    denominators = {one: read_floats(one) for one in {f.denominator for f in factors} if one}
    source, start, run = None, 0, b""
    for factor in sorted(factors, key=lambda one: (one.stored.source.name, one.stored.offset)):
        stored = factor.stored
        if stored.source is not source or stored.offset + stored.nbytes > start + len(run):
            source, start = stored.source, stored.offset
            ahead = min(_RUN_BYTES, source.size - start) if len(factors) > 1 else 0
            run = source.read(start, max(stored.nbytes, ahead))
        at = stored.offset - start
        numbers = dequantize(run[at : at + stored.nbytes], stored.type)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            if factor.denominator:
                numbers = numbers / denominators[factor.denominator]
            values[factor] = np.reciprocal(numbers) if factor.divides else numbers
    return np.concatenate([values[factor] for factor in factors])


def _decode(type_name: str, blocks: Bytes) -> Floats:
    """Decode [blocks, bytes]. Each case says what a block of its type holds, in order."""
    match type_name:
        case "F32":
            return floats(blocks.view("<f4"))
        case "F16":
            return half(blocks, 0)
        case "BF16":  # The upper half of a float32.
            bits = blocks.view("<u2").astype(np.uint32)
            bits <<= 16
            return bits.view(np.float32)
        case "Q8_0":  # A scale, and 32 signed bytes.
            return half(blocks, 0) * floats(blocks[:, 2:].view(np.int8))
        case "Q4_0":  # A scale, and 32 nibbles centred on 8.
            return half(blocks, 0) * (floats(unpack(blocks[:, 2:], bits=4, run=16)) - 8)
        case "Q4_1":  # A scale, an offset, and 32 nibbles.
            return half(blocks, 0) * floats(unpack(blocks[:, 4:], bits=4, run=16)) + half(blocks, 2)
        case "Q5_0":  # A scale, and 32 five-bit codes centred on 16.
            return half(blocks, 0) * (_five_bit_codes(blocks[:, 2:]) - 16)
        case "Q5_1":  # A scale, an offset, and 32 five-bit codes.
            return half(blocks, 0) * _five_bit_codes(blocks[:, 4:]) + half(blocks, 2)
        case "Q2_0":  # A scale, and 64 two-bit codes centred on 1.
            return half(blocks, 0) * (floats(unpack(blocks[:, 2:], bits=2)) - 1)
        case "Q2_K":
            # A 4-bit scale and minimum for each 16 codes, 256 codes, and the block's own two.
            codes = floats(unpack(blocks[:, 16:80], bits=2, run=32))
            scales = half(blocks, 80) * floats(blocks[:, :16] & 15)
            minimums = half(blocks, 82) * floats(blocks[:, :16] >> 4)
            return in_groups(scales, codes) - minimums[:, :, None]
        case "Q3_K":
            # 256 top bits, 256 pairs of low bits, a 6-bit scale for each 16 codes, and the block's.
            top = unpack(blocks[:, :32], bits=1, run=32)
            codes = floats(top * 4 + unpack(blocks[:, 32:96], bits=2, run=32)) - 4
            high = unpack(blocks[:, 104:108], bits=2, run=4)
            factors = floats(high * 16 + unpack(blocks[:, 96:104], bits=4, run=8)) - 32
            return in_groups(half(blocks, 108) * factors, codes)
        case "Q4_K":  # 16 bytes of scales, and 256 nibbles.
            return _scale_groups(blocks, floats(unpack(blocks[:, 16:], bits=4, run=32)))
        case "Q5_K":  # 16 bytes of scales, 256 top bits, and 256 nibbles.
            high = unpack(blocks[:, 16:48], bits=1, run=32)
            return _scale_groups(blocks, floats(high * 16 + unpack(blocks[:, 48:], bits=4, run=32)))
        case "Q6_K":
            # 256 nibbles, 256 pairs of top bits, a signed scale for each 16 codes, and the block's.
            high = unpack(blocks[:, 128:192], bits=2, run=32)
            codes = floats(high * 16 + unpack(blocks[:, :128], bits=4, run=64)) - 32
            scales = half(blocks, 208) * floats(blocks[:, 192:208].view(np.int8))  # [blocks, 16]
            return in_groups(scales, codes)
    return _decode_by_codebook(type_name, blocks)


def _decode_by_codebook(type_name: str, blocks: Bytes) -> Floats:
    """`_decode`, for the types whose codes stand for entries of a codebook."""
    match type_name:
        case "IQ4_NL":  # A scale, and 32 nibbles.
            return in_groups(half(blocks, 0), _levels("IQ4_NL", blocks[:, 2:]))
        case "IQ4_XS":
            # A scale; the high and low bits of eight more, centred on 32; and 256 nibbles.
            high = unpack(blocks[:, 2:4], bits=2)
            factors = floats(high * 16 + unpack(blocks[:, 4:8], bits=4)) - 32
            return in_groups(half(blocks, 0) * factors, _levels("IQ4_NL", blocks[:, 8:]))
        case "MXFP4":  # An exponent, and 32 nibbles. The codebook holds twice their values.
            scales = np.ldexp(np.float32(1), blocks[:, :1].astype(np.int32) - 128)
            return in_groups(scales, _levels("MXFP4", blocks[:, 1:]))
        case "NVFP4":
            # Four E4M3 scales, without a sign and with zero for NaN; and for each, 16 nibbles.
            stored = blocks[:, :4]
            scales = planes.CODE_VALUES[planes.FP8][stored & 127] * floats(stored != 127)
            return in_groups(scales / 2, codebook("MXFP4")[unpack(blocks[:, 4:], bits=4, run=8)])
        case "IQ3_XXS":  # A scale; 64 codes; and for each 32 weights, 28 signs under a 4-bit scale.
            words = blocks[:, 66:].view("<u4")
            signs = _even_signs(_four(words, bits=7))
            values = _signed(codebook("IQ3_XXS", 4)[blocks[:, 2:66]], signs)
            return in_groups(half(blocks, 0) * 0.25 * _odd(words >> 28), values)
        case "IQ3_S":
            # A scale; the low and high bits of 64 codes; 256 signs; and eight 4-bit scales.
            codes = _joined(blocks[:, 2:66], unpack(blocks[:, 66:74], bits=1))
            values = _signed(codebook("IQ3_S", 4)[codes], blocks[:, 74:106])
            return in_groups(half(blocks, 0) * _odd(unpack(blocks[:, 106:], bits=4)), values)
        case "IQ2_XXS":
            # A scale; and for each 32 weights four codes, and then 28 signs under a 4-bit scale.
            words = blocks[:, 2:].view("<u4")
            codes, rest = _four(words[:, ::2], bits=8), words[:, 1::2]
            values = _signed(codebook("IQ2_XXS", 8)[codes], _even_signs(_four(rest, bits=7)))
            return in_groups(half(blocks, 0) * 0.125 * _odd(rest >> 28), values)
        case "IQ2_XS":
            # A scale; 32 times a 9-bit code under seven signs; and sixteen 4-bit scales.
            words = blocks[:, 2:66].view("<u2")
            values = _signed(codebook("IQ2_XS", 8)[words & 511], _even_signs(words >> 9))
            return in_groups(half(blocks, 0) * 0.125 * _odd(unpack(blocks[:, 66:], bits=4)), values)
        case "IQ2_S":
            # A scale; the low bits of 32 codes; 256 signs; the high bits; and sixteen 4-bit scales.
            codes = _joined(blocks[:, 2:34], unpack(blocks[:, 66:74], bits=2))
            values = _signed(codebook("IQ2_S", 8)[codes], blocks[:, 34:66])
            return in_groups(half(blocks, 0) * 0.125 * _odd(unpack(blocks[:, 74:], bits=4)), values)
        case "IQ1_S":
            # A scale; the low bits of 32 codes; for each four, their high bits, a scale, a shift.
            words = blocks[:, 34:].view("<u2")
            codes = _joined(blocks[:, 2:34], _four(words, bits=3))
            values = _shifted(codes, np.repeat(words >> 15, 4, 1))
            return in_groups(half(blocks, 0) * _odd(words >> 12 & 7), values)
        case "IQ1_M":
            # The low bits of 32 codes; the high bits and shift of each; and sixteen 3-bit scales.
            # Each four of those lie under a nibble of the block's own scale.
            nibbles, words = unpack(blocks[:, 32:48], bits=4), blocks[:, 48:].view("<u2")
            values = _shifted(_joined(blocks[:, :32], nibbles & 7), nibbles >> 3)
            scale = (words >> 12 << np.arange(0, 16, 4)).sum(axis=1, keepdims=True).astype("<u2")
            return in_groups(floats(scale.view("<f2")) * _odd(_four(words, bits=3)), values)
    raise AssertionError(f"{type_name} has no decoder")


def floats(values: NDArray[Any]) -> Floats:
    return values.astype(np.float32)


def half(blocks: Bytes, offset: int) -> Floats:
    """The float16 at an offset of each block, as [blocks, 1]."""
    return floats(blocks[:, offset : offset + 2].view("<f2"))


def unpack(packed: Bytes, bits: int, run: int = 1) -> Bytes:
    """Split bytes into fields of `bits` bits, as [blocks, fields].

    Each `run` bytes give all their lowest fields first, then the next higher ones, and so on.
    """
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(len(packed), -1, 1, run) >> shifts) & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def in_groups(scales: Floats, values: Floats) -> Floats:
    """Multiply equal groups of a block's values, each by one of the scales, [blocks, groups]."""
    return scales[:, :, None] * values.reshape(*scales.shape, -1)


def _five_bit_codes(packed: Bytes) -> Floats:
    """32 top bits, then 32 nibbles."""
    high = unpack(packed[:, :4], bits=1)
    return floats(high * 16 + unpack(packed[:, 4:], bits=4, run=16))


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


@cache
def codebook(name: str, weights: int = 1) -> Floats:
    """A type's codebook, as [codes, weights]. The build takes it from the gguf package."""
    from ouzel.formats._codebooks import SIGNED_BYTES_IN_HEX

    entries = np.frombuffer(bytes.fromhex(SIGNED_BYTES_IN_HEX[name]), np.int8)
    return floats(entries).reshape(-1, weights)


def _levels(name: str, packed: Bytes) -> Floats:
    return codebook(name)[unpack(packed, bits=4, run=16)]


def _four(words: Integers, bits: int) -> Bytes:
    """The lowest four fields of each word, as [blocks, fields]."""
    fields: Integers = words[:, :, None] >> np.arange(4, dtype=np.uint8) * bits & 2**bits - 1
    return fields.astype(np.uint8).reshape(len(words), -1)


def _joined(low: Bytes, high: Integers) -> Integers:
    return high.astype(np.uint16) * 256 + low


def _odd(factors: Integers) -> Floats:
    return floats(factors) * 2 + 1


def _even_signs(seven: Integers) -> Bytes:
    """The eighth sign is the one that makes the negative ones even in number."""
    signs: Integers = seven | np.bitwise_count(seven) << 7
    return signs.astype(np.uint8)


def _signed(values: Floats, signs: Bytes) -> Floats:
    return values.reshape(len(signs), -1) * (1 - 2 * floats(unpack(signs, bits=1)))


def _shifted(codes: Integers, is_down: Integers) -> Floats:
    """The eight weights of each code move up or down by an eighth."""
    return codebook("IQ1_S", 8)[codes] + floats(0.125 - 0.25 * is_down)[:, :, None]
