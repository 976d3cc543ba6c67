"""The definition of the weight types whose codes stand for entries of a codebook."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.formats.fields import Bytes, Floats, floats, half, in_groups, unpack

Integers = NDArray[np.integer[Any]]


@cache
def codebook(name: str, weights: int = 1) -> Floats:
    """A type's codebook, as [codes, weights]. The build takes it from the gguf package."""
    from ouzel.formats._codebooks import SIGNED_BYTES_IN_HEX

    entries = np.frombuffer(bytes.fromhex(SIGNED_BYTES_IN_HEX[name]), np.int8)
    return floats(entries).reshape(-1, weights)


def _iq4_nl(blocks: Bytes) -> Floats:
    """A scale, and 32 nibbles."""
    return in_groups(half(blocks, 0), _levels("IQ4_NL", blocks[:, 2:]))


def _iq4_xs(blocks: Bytes) -> Floats:
    """A scale; the high and low bits of eight more, centred on 32; and 256 nibbles."""
    factors = floats(unpack(blocks[:, 2:4], bits=2) * 16 + unpack(blocks[:, 4:8], bits=4)) - 32
    return in_groups(half(blocks, 0) * factors, _levels("IQ4_NL", blocks[:, 8:]))


def _mxfp4(blocks: Bytes) -> Floats:
    """An exponent, and 32 nibbles. The codebook holds twice their values."""
    scales = np.ldexp(np.float32(1), blocks[:, :1].astype(np.int32) - 128)
    return in_groups(scales, _levels("MXFP4", blocks[:, 1:]))


def _levels(name: str, packed: Bytes) -> Floats:
    return codebook(name)[unpack(packed, bits=4, run=16)]


def _iq3_xxs(blocks: Bytes) -> Floats:
    """A scale; 64 codes; and for each 32 weights, 28 signs under a 4-bit scale."""
    words = blocks[:, 66:].view("<u4")
    values = _signed(codebook("IQ3_XXS", 4)[blocks[:, 2:66]], _even_signs(_four(words, bits=7)))
    return in_groups(half(blocks, 0) * 0.25 * _odd(words >> 28), values)


def _iq3_s(blocks: Bytes) -> Floats:
    """A scale; the low and high bits of 64 codes; 256 signs; and eight 4-bit scales."""
    codes = _joined(blocks[:, 2:66], unpack(blocks[:, 66:74], bits=1))
    values = _signed(codebook("IQ3_S", 4)[codes], blocks[:, 74:106])
    return in_groups(half(blocks, 0) * _odd(unpack(blocks[:, 106:], bits=4)), values)


def _iq2_s(blocks: Bytes) -> Floats:
    """A scale; the low bits of 32 codes; 256 signs; the high bits; and sixteen 4-bit scales."""
    codes = _joined(blocks[:, 2:34], unpack(blocks[:, 66:74], bits=2))
    values = _signed(codebook("IQ2_S", 8)[codes], blocks[:, 34:66])
    return in_groups(half(blocks, 0) * 0.125 * _odd(unpack(blocks[:, 74:], bits=4)), values)


def _iq2_xs(blocks: Bytes) -> Floats:
    """A scale; 32 times a 9-bit code under seven signs; and sixteen 4-bit scales."""
    words = blocks[:, 2:66].view("<u2")
    values = _signed(codebook("IQ2_XS", 8)[words & 511], _even_signs(words >> 9))
    return in_groups(half(blocks, 0) * 0.125 * _odd(unpack(blocks[:, 66:], bits=4)), values)


def _iq2_xxs(blocks: Bytes) -> Floats:
    """A scale; and for each 32 weights four codes, and then 28 signs under a 4-bit scale."""
    words = blocks[:, 2:].view("<u4")
    codes, rest = _four(words[:, ::2], bits=8), words[:, 1::2]
    values = _signed(codebook("IQ2_XXS", 8)[codes], _even_signs(_four(rest, bits=7)))
    return in_groups(half(blocks, 0) * 0.125 * _odd(rest >> 28), values)


def _iq1_s(blocks: Bytes) -> Floats:
    """A scale; the low bits of 32 codes; and for each four, their high bits, a scale, a shift."""
    words = blocks[:, 34:].view("<u2")
    values = _shifted(_joined(blocks[:, 2:34], _four(words, bits=3)), np.repeat(words >> 15, 4, 1))
    return in_groups(half(blocks, 0) * _odd(words >> 12 & 7), values)


def _iq1_m(blocks: Bytes) -> Floats:
    """The low bits of 32 codes; the high bits and shift of each; and sixteen 3-bit scales.

    Each four of those lie under a nibble of the block's own scale.
    """
    nibbles, words = unpack(blocks[:, 32:48], bits=4), blocks[:, 48:].view("<u2")
    values = _shifted(_joined(blocks[:, :32], nibbles & 7), nibbles >> 3)
    scale = (words >> 12 << np.arange(0, 16, 4)).sum(axis=1, keepdims=True).astype("<u2")
    return in_groups(floats(scale.view("<f2")) * _odd(_four(words, bits=3)), values)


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


DECODERS: dict[str, Callable[[Bytes], Floats]] = {
    "IQ4_NL": _iq4_nl,
    "IQ4_XS": _iq4_xs,
    "MXFP4": _mxfp4,
    "IQ3_XXS": _iq3_xxs,
    "IQ3_S": _iq3_s,
    "IQ2_XXS": _iq2_xxs,
    "IQ2_XS": _iq2_xs,
    "IQ2_S": _iq2_s,
    "IQ1_S": _iq1_s,
    "IQ1_M": _iq1_m,
}
