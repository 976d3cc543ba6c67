"""Reading the numbers that a block of weights packs into its bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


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
