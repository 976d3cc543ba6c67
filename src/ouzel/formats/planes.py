"""The definition of the weight types whose scales lie apart from their codes."""

from collections.abc import Callable

import numpy as np

from ouzel.formats.checkpoint import Floats, StoredTensor, WeightType
from ouzel.formats.weight_types import AFFINE_TYPES, SAFETENSORS_TYPES

FP8 = WeightType("FP8", 1, 1)
FP4 = WeightType("FP4", 32, 16)
E8M0 = SAFETENSORS_TYPES["F8_E8M0"]  # of scales

_Reader = Callable[[StoredTensor], Floats]


def decode(tensor: StoredTensor, data: bytes, read_floats: _Reader) -> Floats:
    """Decode a tensor: each code's value, times its group's scale, plus any offset."""
    matrix = tensor.as_matrix()
    codes, code_values = np.frombuffer(data, np.uint8), _CODE_VALUES[tensor.type]
    if len(code_values) == 16:  # each byte's low nibble, then its high one
        codes = np.stack([codes & 15, codes >> 4], -1)
    values: Floats = code_values.take(codes).reshape(matrix.shape)

    *_, rows, columns = matrix.shape
    plane_rows = [matrix.group.plane_row(row) for row in range(rows)]
    with np.errstate(invalid="ignore", over="ignore"):  # a file may hold an infinite scale
        for plane, apply in zip(matrix.planes, (np.multiply, np.add), strict=False):
            by_row = _read_plane(plane, read_floats)[..., plane_rows, :]
            apply(values, by_row.repeat(matrix.group.columns, -1)[..., :columns], out=values)
    return values


def _read_plane(plane: StoredTensor, read_floats: _Reader) -> Floats:
    """E8M0 is the exponent of a float32, so its lowest code, 2^-127, reads as zero."""
    if plane.type != E8M0:
        return read_floats(plane)
    exponents = np.frombuffer(plane.source.read(plane.offset, plane.nbytes), np.uint8)
    return (exponents.astype(np.uint32) << 23).view(np.float32).reshape(plane.shape)


def _minifloats(exponent_bits: int, mantissa_bits: int) -> Floats:
    """The value of each code: a sign, an exponent and a mantissa. All are finite."""
    exponents, mantissas = np.divmod(range(1 << exponent_bits + mantissa_bits), 1 << mantissa_bits)
    significands = (exponents > 0) + mantissas / (1 << mantissa_bits)
    bias = (1 << exponent_bits - 1) - 1
    magnitudes = np.ldexp(significands, np.maximum(exponents, 1) - bias)
    return np.concatenate([magnitudes, -magnitudes]).astype(np.float32)


_CODE_VALUES: dict[WeightType, Floats] = {
    FP8: _minifloats(4, 3),
    FP4: _minifloats(2, 1),
    **{type: np.arange(1 << bits, dtype=np.float32) for bits, type in AFFINE_TYPES.items()},
}
