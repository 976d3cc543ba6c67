"""The definition of the weight types whose scales lie apart from their codes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.formats.checkpoint import Floats, StoredTensor, WeightType
from ouzel.formats.weight_types import AFFINE_TYPES, SAFETENSORS_TYPES

FP8 = WeightType("FP8", 1, 1)
FP4 = WeightType("FP4", 32, 16)
FP4_16 = WeightType("FP4_16", 32, 16)  # NVFP4: the same codes, with an E4M3 scale for each 16
E8M0, E4M3 = SAFETENSORS_TYPES["F8_E8M0"], SAFETENSORS_TYPES["F8_E4M3"]  # of scales

_Reader = Callable[[StoredTensor], Floats]


def decode(tensor: StoredTensor, data: bytes, read_floats: _Reader) -> Floats:
    """Decode a tensor: each code's value, times its group's scale, plus any offset.

    In place of an offset, integer codes may have a zero point, which by default is the middle one.
    """
    matrix, bits = tensor.as_matrix(), 8 * tensor.type.block_bytes // tensor.type.block_values
    values: Floats = CODE_VALUES[tensor.type].take(_fields(data, bits)).reshape(matrix.shape)
    group, (*_, rows, columns) = matrix.group, matrix.shape
    plane_rows = [group.plane_row(row) for row in range(rows)]

    def spread(by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row.repeat(min(group.columns, columns), -1)[..., :columns]

    scales, offsets = _read_plane(matrix.planes[0], read_floats), matrix.planes[1:]
    if offsets and group.rows > 1:
        words, own = offsets[0], slice(group.skipped_rows, group.skipped_rows + rows)
        packed = _fields(words.source.read(words.offset, words.nbytes), bits)
        groups = words.shape[-1]
        values -= spread(packed.reshape(-1, groups, group.rows).mT.reshape(-1, groups)[own])
        scales, offsets = scales.reshape(-1, groups)[own], ()
    else:
        scales = scales[..., plane_rows, :]
        if not offsets and tensor.type in AFFINE_TYPES.values():
            values -= 1 << bits - 1
    with np.errstate(invalid="ignore", over="ignore"):  # a file may hold an infinite scale
        values *= spread(scales)
        for plane in offsets:
            values += spread(read_floats(plane))
    return values


def _fields(data: bytes, bits: int) -> NDArray[np.uint8]:
    """Split one stream of bits, lowest first."""
    packed = np.frombuffer(data, np.uint8)
    if bits == 8:
        return packed
    if bits == 4:
        return np.stack([packed & 15, packed >> 4], -1)
    stream = np.unpackbits(packed, bitorder="little")
    return np.packbits(stream.reshape(-1, bits), axis=1, bitorder="little")


def _read_plane(plane: StoredTensor, read_floats: _Reader) -> Floats:
    """E8M0 is the exponent of a float32, so its lowest code, 2^-127, reads as zero."""
    if plane.type not in (E8M0, E4M3):
        return read_floats(plane)
    codes = np.frombuffer(plane.source.read(plane.offset, plane.nbytes), np.uint8)
    if plane.type == E4M3:
        return CODE_VALUES[FP8].take(codes).reshape(plane.shape)
    return (codes.astype(np.uint32) << 23).view(np.float32).reshape(plane.shape)


def _minifloats(exponent_bits: int, mantissa_bits: int) -> Floats:
    """The value of each code: a sign, an exponent and a mantissa. All are finite."""
    exponents, mantissas = np.divmod(range(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    significands = (exponents > 0) + mantissas / (1 << mantissa_bits)
    bias = (1 << exponent_bits - 1) - 1
    magnitudes = np.ldexp(significands, np.maximum(exponents, 1) - bias)
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)


CODE_VALUES: dict[WeightType, Floats] = {
    FP8: _minifloats(4, 3),
    FP4: _minifloats(2, 1),
    FP4_16: _minifloats(2, 1),
    **{type: np.arange(1 << bits, dtype=np.float32) for bits, type in AFFINE_TYPES.items()},
}
