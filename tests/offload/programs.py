"""Seeded programs of one op, whose results are the logits."""

import random
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from ouzel.backends.samples import Samples
from ouzel.graph import Routing, Stack, ops, record

_FLOAT_TYPES = ("F32", "F16", "BF16", "FP8")

# The weights that have a kernel on the GPU.
FORMS = [name for name, _ in Samples("").weight_forms() if name.split("/")[0] not in _FLOAT_TYPES]


def seeds(quick, total):
    marks = [() if seed < quick else pytest.mark.slow for seed in range(total)]
    return pytest.mark.parametrize("seed", [pytest.param(i, marks=m) for i, m in enumerate(marks)])


def column_unit(form):
    """The fewest columns that a matrix can have."""
    matrix = dict(Samples("").weight_forms())[form](1, 256)
    return max(matrix.type.block_values, matrix.group.columns if matrix.planes else 1)


class Programs(Samples):
    """A run's rows have the tokens 0, 1, 2 and so on, so row i of a table is the input of row i."""

    def __init__(self, folder, seed=0):
        super().__init__(folder / "tensors")
        self.random = random.Random(seed)
        self._seeds = count(self.random.getrandbits(32))

    def normal(self, *shape):
        return np.random.default_rng(next(self._seeds)).standard_normal(shape, np.float32)

    def pick(self, *choices):
        return self.random.choice(choices)

    def matrix(self, form, *shape):
        return dict(self.weight_forms())[form](*shape)

    def stack(self, form, experts, outputs, inputs, bias_type=None):
        stack = Stack(self.matrix(form, experts, outputs, inputs), range(outputs))
        return replace(stack, biases=bias_type and self.matrix(bias_type, experts, outputs))

    def bytes_of(self, tensor):
        """For editing. No tensor can be added while this is held."""
        return np.frombuffer(self._data, np.uint8, tensor.nbytes, tensor.offset)

    def record(self, forward, *tables):
        """`forward` gets a tensor for each table."""

        def to_logits(tokens):
            inputs = [ops.embed(tokens, self.floats(table)) for table in tables]
            # A plan needs a trunk, and this product has no kernel on the GPU.
            zeros = ops.embed(tokens, self.floats(np.zeros((len(tables[0]), 1))))
            trunk = ops.matmul(zeros, self.floats(np.ones((1, 1))))
            return ops.output_rows(ops.join(forward(*inputs), trunk))

        program = record(to_logits)
        self.save()
        return program

    def product(self, x, *matrices):
        return self.record(lambda x: ops.join(*(ops.matmul(x, m) for m in matrices)), x)

    def experts(self, x, scores, top, gate, up, down, gating="silu"):
        def forward(x, scores):
            return ops.experts(x, ops.route(scores, Routing(top)), gate, up, down, gating)

        return self.record(forward, x, scores)

    def attention(self, queries, keys, values, *options):
        return self.record(lambda *inputs: ops.attend(*inputs, *options), queries, keys, values)

    def latent_attention(self, queries, entries, **options):
        def forward(queries, entries):
            return ops.attend_latent(queries, ops.cache_latent(entries), **options)

        return self.record(forward, queries, entries)
