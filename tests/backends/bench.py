"""Small programs over stored tensors, run on both back ends."""

from dataclasses import replace

import numpy as np

from ouzel.formats import WEIGHT_TYPES, Group, LocalFile, StoredTensor
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import ops, record
from tests.driving import Driver, assert_close, assert_same_bits
from tests.tiny import gguf_values, random_weights

ROUNDING = 3e-6  # of float32 sums in another order, as a share of the results' range


class Bench:
    """Stores tensors at an odd offset, and runs a forward pass on both back ends."""

    def __init__(self, folder):
        self.rng = np.random.default_rng(0)
        self._folder = folder

    def store(self, data, type_name="F32", shape=None):
        path = self._folder / str(len(list(self._folder.iterdir())))
        path.write_bytes(b"odd" + data.tobytes())
        kind = WEIGHT_TYPES[type_name]
        return StoredTensor(path.name, kind, shape or data.shape, LocalFile(path), 3)

    def normal(self, *shape):
        return self.store(self.rng.standard_normal(shape, np.float32))

    def weights(self, type_name, *shape):
        """Stored weights, and their values as the gguf package decodes them."""
        data = random_weights(type_name, shape, self.rng)
        values = gguf_values(type_name, data)
        return self.store(data, type_name, shape), values

    def affine(self, bits, shape, group=64, scale_type="BF16"):
        codes = self.rng.integers(256, size=(*shape[:-1], shape[-1] * bits // 8), dtype=np.uint8)
        scales = self.rng.uniform(-1, 1, (*shape[:-1], shape[-1] // group)) * shape[-1] ** -0.5
        planes = []
        for values in (scales * 2.0 ** (2 - bits), scales * -1.9):
            if scale_type == "BF16":
                data = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
            else:
                data = values.astype(np.float16 if scale_type == "F16" else np.float32)
            planes.append(self.store(data, scale_type))
        stored = replace(self.store(codes), type=AFFINE_TYPES[bits], shape=shape)
        return replace(stored, planes=tuple(planes), group=Group(columns=group))

    def program(self, function):
        def forward(tokens):
            x = ops.output_rows(function(tokens))
            return ops.matmul(x, self.store(np.eye(x.width, dtype=np.float32)))

        return record(forward)

    def check(self, function, rows, share=ROUNDING, **options):
        program, tokens = self.program(function), list(range(rows))
        actual = Driver(program, **options).logits(tokens)
        assert_close(actual, Driver(program, threads=None, **options).logits(tokens), share)
        assert_same_bits(Driver(program, **options).logits(tokens, chunk=1), actual)
        assert_same_bits(Driver(program, **options).logits(tokens, 37, beside=tokens), actual)

    def exact_in_8_bits(self, rows, width):
        """Each block is a scale times integers that reach 127."""
        x = self.rng.integers(-127, 128, (rows, width)).astype(np.float32)
        x[:, ::32] = 127
        scales = np.repeat(self.rng.uniform(0.1, 1, (rows, width)), 32, 1)[:, :width]
        return x * scales.astype(np.float32)

    def check_product(self, matrix, values, rows):
        x = self.exact_in_8_bits(rows, values.shape[1])
        table, tokens = self.store(x), list(range(rows))
        program = self.program(lambda tokens: ops.matmul(ops.embed(tokens, table), matrix))

        together = Driver(program).logits(tokens)
        exact = x.astype(np.float64) @ values.T
        assert np.abs(together - exact).max() <= 1e-6 * (np.abs(x) @ np.abs(values.T)).max()
        assert_same_bits(Driver(program, tiles=0).logits(tokens, chunk=1), together)
