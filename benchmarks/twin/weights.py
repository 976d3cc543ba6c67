"""Random weights that keep a model's activations at a realistic size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray

ANCHOR = 256  # hidden values that are the same for every token, and so bias the routers
TABLE = "per_layer_token_embd.weight"  # of n-gram embeddings

# The root mean square of a block's random codes, for the types that start with their one scale.
_SPREADS = {"Q2_0": 1.22, "Q4_0": 4.64, "IQ4_NL": 68.1, "Q8_0": 73.0}

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


class NewerQuant(IntEnum):
    """GGUF's types that the gguf package lacks."""

    Q2_0 = 42


AnyQuant = Quant | NewerQuant
_SIZES = {**GGML_QUANT_SIZES, NewerQuant.Q2_0: (64, 18)}  # of a block: its values, and its bytes


class Dice:
    """One stream of random numbers for a whole file, so the order of the draws fixes its bytes."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def normal(self, *shape: int, rms: float) -> Floats:
        return self._rng.normal(0, rms, shape).astype(np.float32)

    def uniform(self, size: int, low: float, high: float) -> Floats:
        return self._rng.uniform(low, high, size).astype(np.float32)

    def router(self, experts: int, hidden: int, bias: float) -> Floats:
        weights = self.normal(experts, hidden, rms=hidden**-0.5)
        weights[:, :ANCHOR] *= bias * (hidden / ANCHOR) ** 0.5
        return weights

    def blocks(self, quant: AnyQuant, shape: tuple[int, ...], rms: float) -> Bytes:
        """Valid blocks whose values have zero mean and about this root mean square."""
        count, size = math.prod(shape), _SIZES[quant][1]
        raw = self._rng.bit_generator.random_raw(count * size // 8 + 1).view(np.uint8)
        out = raw[: count * size].reshape(*shape, size)
        halves = out.view(np.uint16)

        if quant == Quant.BF16:
            halves[:] = bfloat16(out.view(np.int16) * np.float32(rms * 3**0.5 / 2**15))
        elif spread := _SPREADS.get(quant.name):
            halves[..., 0] = halves[..., 0] & 0x8000 | _half(rms / spread)
            if quant == Quant.Q8_0:
                codes = out[..., 2:]
                codes[codes == 0x80] = 0  # no quantizer writes -128
        elif quant in (Quant.Q4_K, Quant.Q5_K):
            spread, middle = (4.61, 7.5) if quant == Quant.Q4_K else (9.23, 15.5)
            step = float(np.float16(rms / spread / 15))
            halves[..., 0], halves[..., 1] = _half(step), _half(step * middle)
            out[..., 4:12], out[..., 12:16] = 0x0F, 0xFF  # every sub-scale and minimum is 15
        elif quant == Quant.Q3_K:
            halves[..., -1] = _half(rms / (2.35 * 18.5))
        else:
            assert quant == Quant.Q6_K
            halves[..., -1] = _half(rms / (18.5 * 73.9))
        return out


@dataclass(frozen=True)
class Matrix:
    """Random quantized weights, made only as they are written."""

    shape: tuple[int, ...]
    quant: AnyQuant
    rms: float
    anchored_columns: bool = False  # an embedding: every row starts with the same values
    muted_rows: bool = False  # writes to the residual stream: leaves the anchor alone

    @property
    def nbytes(self) -> int:
        per_block, size = _SIZES[self.quant]
        return math.prod(self.shape) // per_block * size

    def slabs(self, dice: Dice) -> Iterator[Bytes]:
        per_block, _ = _SIZES[self.quant]
        *outer, rows, columns = self.shape
        if self.anchored_columns:
            anchor = dice.blocks(self.quant, (ANCHOR // per_block,), self.rms)
        step = rows if outer or self.muted_rows else 4096
        for _ in range(math.prod(outer)):
            for start in range(0, rows, step):
                shape = (min(step, rows - start), columns // per_block)
                slab = dice.blocks(self.quant, shape, self.rms)
                if self.anchored_columns:
                    slab[:, : len(anchor)] = anchor
                if self.muted_rows:
                    slab[:ANCHOR] = 0
                yield slab


Tensors = dict[str, Matrix | NDArray[np.float32 | np.float16 | np.uint16]]  # the last is BF16
Keys = dict[str, str | int | float | list[int] | tuple[int, ...]]  # a tuple is written in 64 bits


@dataclass(frozen=True)
class Design:
    """All of a twin but its vocabulary."""

    architecture: str
    keys: Keys  # without the architecture's prefix
    tensors: Tensors

    @property
    def vocabulary_size(self) -> int:
        return self.tensors["token_embd.weight"].shape[0]


def linear(*shape: int, quant: AnyQuant, gain: float = 1.0, muted_rows: bool = False) -> Matrix:
    return Matrix(shape, quant, gain / shape[-1] ** 0.5, muted_rows=muted_rows)


def full(size: int, value: float) -> Floats:
    return np.full(size, value, np.float32)


def bfloat16(values: Floats) -> NDArray[np.uint16]:
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def in_layer(index: int, tensors: Tensors) -> Tensors:
    return {f"blk.{index}.{name}": tensor for name, tensor in tensors.items()}


def _half(value: float) -> np.uint16:
    return np.float16(value).view(np.uint16)
