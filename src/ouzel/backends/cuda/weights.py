"""How the kernels are told about a stored matrix, beyond its type."""

from collections.abc import Sequence

from ouzel.formats import StoredTensor, read_factors

FLOAT_TYPES = ("F32", "F16", "BF16", "F8_E8M0", "F8_E4M3")  # as `FloatType` in bytes.cuh

_STORED_OFFSETS, _CENTRED, _ZERO_POINTS = range(3)


def groups(stored: StoredTensor) -> tuple[int, ...]:
    """The fields of `Groups` in matrices.cuh."""
    if not stored.planes:
        return (0,) * 6
    group, in_row = stored.group, -(-stored.shape[-1] // stored.group.columns)
    inverse = -(-(1 << 32) // group.columns) if in_row > 1 else 0
    offsets = _ZERO_POINTS if group.rows > 1 else _STORED_OFFSETS
    kinds = (
        FLOAT_TYPES.index(stored.planes[0].type.name),
        offsets if stored.planes[1:] else _CENTRED,
    )
    return (in_row, inverse, group.rows, group.skipped_rows, *kinds)


def factors(matrices: Sequence[StoredTensor]) -> list[float]:
    """What multiplies the whole of each matrix. All of them have such a factor, or none has."""
    given = [matrix.factor for matrix in matrices if matrix.factor]
    return list(map(float, read_factors(given))) if given else [1.0] * len(matrices)
