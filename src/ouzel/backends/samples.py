"""Random tensors of any weight type, in one file. They are the same on every machine."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from hashlib import shake_128
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.formats import WEIGHT_TYPES, Floats, Group, StoredTensor, WeightType, dequantize
from ouzel.formats.checkpoint import WHOLE, Factor
from ouzel.formats.planes import E4M3, E8M0, FP4, FP4_16, FP8
from ouzel.formats.weight_types import AFFINE_TYPES, SAFETENSORS_TYPES

_TRIED_BYTES = 1 << 17
_ACTIVATION_BLOCK = 32  # values that share a scale when they are rounded to 8 bits
_AFFINE_GROUPS = {"F16": 32, "BF16": 64, "F32": 128}  # a size to try with each type of scale
_MINIFLOATS = (
    (FP8, WEIGHT_TYPES["F32"], Group(128, 128, skipped_rows=111)),
    (FP8, E8M0, Group(32, 32)),
    (FP4, E8M0, Group(1, 32)),
)

Weights = Callable[..., StoredTensor]  # makes a random tensor of the given shape


class Samples:
    """A `Source` that grows. NumPy reads it from memory, and the native core once it is saved."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._data = bytearray(3)  # tensors need not be aligned
        self._seeds = count(1)

    @property
    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, length: int) -> bytes:
        return bytes(self._data[offset : offset + length])

    def save(self) -> None:
        Path(self.name).write_bytes(self._data)

    def normal(self, *shape: int) -> Floats:
        """Nearly normal numbers, each the sum of four uniform ones."""
        sums = self._integers(1 << 16, 4, *shape).sum(0)
        return np.asarray((sums / (1 << 16) - 2) * math.sqrt(3), np.float32)

    def floats(self, values: NDArray[np.floating[Any]]) -> StoredTensor:
        return self._store(values.astype("<f4").tobytes(), WEIGHT_TYPES["F32"], values.shape)

    def exact_in_8_bits(self, rows: int, width: int) -> StoredTensor:
        """Activations that quantizing leaves as they are: every block is integers up to 127."""
        codes = self._integers(255, rows, width) - 127
        codes[:, ::_ACTIVATION_BLOCK] = 127
        return self.floats(codes / 1024)

    def weights(self, type: WeightType, *shape: int) -> StoredTensor:
        tame = _tame_blocks(type)
        blocks = tame[self._integers(len(tame), math.prod(shape) // type.block_values)]
        return self._store(blocks.tobytes(), type, shape)

    def affine(
        self, type: WeightType, *shape: int, group: int, scale_type: WeightType
    ) -> StoredTensor:
        """Random MLX-style weights: codes, with a scale and an offset for each `group` of them."""
        planes = [self.weights(scale_type, *shape[:-1], shape[-1] // group) for _ in range(2)]
        return replace(self._codes(type, shape), planes=tuple(planes), group=Group(columns=group))

    def minifloats(
        self, type: WeightType, *shape: int, group: Group, scale_type: WeightType
    ) -> StoredTensor:
        """Random FP8 or FP4 weights, with a scale for each group that brings the largest near 1."""
        *outer, rows, columns = shape
        grid = (*outer, group.plane_row(rows - 1) + 1, -(-columns // group.columns))
        scales = (0.5 + self._integers(3500, *grid) / 1000) / (448 if type == FP8 else 6)
        bits = scales.astype("<f4").view("<u4")
        if scale_type == E8M0:
            data = (bits >> 23).astype("u1")
        else:  # the upper bytes
            data = (bits >> 32 - 8 * scale_type.block_bytes).astype(f"<u{scale_type.block_bytes}")
        plane = self._store(data.tobytes(), scale_type, grid)
        return replace(self._codes(type, shape), planes=(plane,), group=group)

    def integers(self, bits: int, *shape: int, group: int, has_zero_points: bool) -> StoredTensor:
        """Random codes as compressed-tensors has them: centred, or less a zero point."""
        *outer, rows, columns = shape
        packed = 32 // bits if has_zero_points else 1  # rows in a word
        grid = (*outer, -(-rows // packed), columns // group)
        planes = [self.weights(WEIGHT_TYPES["BF16"], *grid[:-1], packed * grid[-1])]
        if has_zero_points:
            planes.append(self._codes(SAFETENSORS_TYPES["I32"], grid))
        codes = self._codes(AFFINE_TYPES[bits], shape)
        return replace(codes, planes=tuple(planes), group=Group(packed, group))

    def nvfp4(self, *shape: int) -> StoredTensor:
        """Random NVFP4 weights as safetensors have them, with scales of every size and sign."""
        scales = self._codes(E4M3, (*shape[:-1], shape[-1] // 16))
        codes = replace(self._codes(FP4_16, shape), planes=(scales,), group=Group(1, 16))
        return self._with_factor(codes, 1 / 1000)

    def weight_forms(self) -> Iterator[tuple[str, Weights]]:
        """Every weight type, with each type of scale that it may have."""
        for name, type in WEIGHT_TYPES.items():
            yield name, partial(self.weights, type)
        for bits, type in AFFINE_TYPES.items():
            forms = list(_AFFINE_GROUPS.items())  # all widths read their scales with the same code
            for name, group in forms if bits in (4, 8) else [forms[bits % len(forms)]]:
                weights = partial(self.affine, type, group=group, scale_type=WEIGHT_TYPES[name])
                yield f"{type.name}/{name}", weights
        for type, scale_type, block in _MINIFLOATS:
            weights = partial(self.minifloats, type, group=block, scale_type=scale_type)
            yield f"{type.name}/{scale_type.name}", weights
        for bits in (4, 8):
            integers = partial(self.integers, bits, group=16 * bits)
            yield f"AFFINE{bits}/centred", partial(integers, has_zero_points=False)
            yield f"AFFINE{bits}/zero points", partial(integers, has_zero_points=True)
        yield (
            "FP8/whole",
            partial(self.minifloats, FP8, group=WHOLE, scale_type=WEIGHT_TYPES["F32"]),
        )
        yield FP4_16.name, self.nvfp4
        yield (
            "NVFP4/factor",
            lambda *shape: self._with_factor(self.weights(WEIGHT_TYPES["NVFP4"], *shape), 1),
        )

    def _with_factor(self, weights: StoredTensor, size: float) -> StoredTensor:
        numbers = (0.5 + self._integers(1000, math.prod(weights.shape[:-2])) / 1000) * size
        return replace(weights, factor=Factor(self.floats(numbers)))

    def _integers(self, end: int, *shape: int) -> NDArray[np.int64]:
        words = np.frombuffer(_random_bytes(next(self._seeds), 4 * math.prod(shape)), "<u4")
        return words.reshape(shape).astype(np.int64) % end

    def _codes(self, type: WeightType, shape: tuple[int, ...]) -> StoredTensor:
        nbytes = math.prod(shape) // type.block_values * type.block_bytes
        return self._store(_random_bytes(next(self._seeds), nbytes), type, shape)

    def _store(self, data: bytes, type: WeightType, shape: tuple[int, ...]) -> StoredTensor:
        offset = self.size
        self._data += data
        return StoredTensor(f"at {offset}", type, shape, self, offset)


def _random_bytes(seed: int, nbytes: int) -> bytes:
    """From a hash, since NumPy's generators may change from one version to the next."""
    return shake_128(b"%d" % seed).digest(nbytes)


@cache
def _tame_blocks(type: WeightType) -> NDArray[np.uint8]:
    """Random blocks of a weight type, keeping only those whose largest value is near 1."""
    tried = _TRIED_BYTES // type.block_bytes
    blocks = np.frombuffer(_random_bytes(0, tried * type.block_bytes), np.uint8).reshape(tried, -1)
    with np.errstate(all="ignore"):
        peaks = np.abs(dequantize(blocks.tobytes(), type)).reshape(tried, -1).max(1)
        tame: NDArray[np.uint8] = blocks[(peaks > 0.25) & (peaks < 4)]
    return tame
