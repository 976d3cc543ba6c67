"""Small programs, on which a GPU is compared with the CPU and raced against it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ouzel.backends.offload.gpu import TYPES_WITHOUT_KERNEL
from ouzel.backends.samples import Samples, Weights
from ouzel.formats import WEIGHT_TYPES
from ouzel.graph import Program, Routing, Stack, Tensor, ops, record

TOKENS = 64  # that have an embedding. A longer sequence repeats them

_RACE_ROWS, _RACE_WIDTH = 512, 2048


class Case(NamedTuple):
    name: str
    program: Program
    step_ends: tuple[int, ...] = (67, 70)  # in rows: two panels, and then a few rows
    float32_kv: bool = False
    has_hazards: bool = False  # the GPU must leave some of it to the CPU
    multiplications: float = 0  # of a race


class CaseBuilder(Samples):
    def comparisons(self) -> Iterator[Case]:
        """Every kernel and weight type, at awkward sizes."""
        for name, weights in self.weight_forms():
            if name.partition("/")[0] not in TYPES_WITHOUT_KERNEL:
                yield Case(f"product {name}", self._record(self._product, weights))
        q4_0 = partial(self.weights, WEIGHT_TYPES["Q4_0"])
        tiny = self._record(self._product, q4_0, 2.0**-90)
        yield Case("product of tiny numbers", tiny, has_hazards=True)
        yield Case("experts", self._record(self._experts, 256, 256, 3))
        yield Case("experts with factors", self._record(self._experts_with_factors))

        long = (150, 290)  # several tiles of positions, and two partitions
        yield Case("attention", self._record(self._attention, None), long)
        yield Case("attention in a window", self._record(self._attention, 45), long)
        yield Case("attention in float32", self._record(self._attention, None), float32_kv=True)
        tiny = self._record(self._attention, None, 2.0**-135)  # which a GPU may read as zeros
        yield Case("attention to subnormals", tiny, float32_kv=True, has_hazards=True)
        yield Case("latent attention", self._record(self._latent_attention), long)

    def races(self) -> Iterator[Case]:
        """The parts of a layer, in a prompt."""
        rows, width, hidden, top = _RACE_ROWS, _RACE_WIDTH, _RACE_WIDTH // 4, 2
        for name, program, multiplications in [
            ("products", self._record(self._square_products), 2 * width * width),
            ("experts", self._record(self._experts, width, hidden, 8), 3 * top * width * hidden),
            ("attention", self._record(self._wide_attention), width * rows),
        ]:
            yield Case(name, program, (rows,), multiplications=rows * multiplications)

    def _record(self, forward: Callable[..., Tensor], *args: object) -> Program:
        def to_logits(tokens: Tensor) -> Tensor:
            self._tokens = tokens
            return ops.output_rows(forward(*args))

        return record(to_logits)

    def _input(self, width: int, scale: float = 1) -> Tensor:
        return ops.embed(self._tokens, self.floats(self.normal(TOKENS, width) * scale))

    def _product(self, weights: Weights, scale: float = 1) -> Tensor:
        """Five bands of the weights are interleaved, and three rows are not."""
        return ops.matmul(self._input(768, scale), weights(83, 768))

    def _experts(self, width: int, hidden: int, count: int) -> Tensor:
        def stack(name: str, outputs: int, inputs: int) -> Stack:
            return Stack(self.weights(WEIGHT_TYPES[name], count, outputs, inputs), range(outputs))

        up, down = stack("Q4_K", hidden, width), stack("Q6_K", width, hidden)
        routes = ops.route(self._input(count), Routing(2))
        return ops.experts(self._input(width, 1 / 16), routes, up, up, down, "silu")

    def _experts_with_factors(self) -> Tensor:
        up = Stack(self.nvfp4(3, 64, 64), range(64))
        routes = ops.route(self._input(3), Routing(2))
        return ops.experts(self._input(64), routes, up, up, up, "silu")

    def _attention(self, window: int | None, value_scale: float = 1) -> Tensor:
        """The scores lie far apart, so that the softmax rescales, and some weights are zero."""
        queries, keys, values = self._input(6 * 70), self._input(140), self._input(140, value_scale)
        return ops.attend(
            queries, keys, values, 70, 1.25, window, self.normal(6) if window else None
        )

    def _latent_attention(self) -> Tensor:
        recent, earlier = ops.cache_latent(self._input(70), window=9), self._input(70)
        return ops.attend_latent(
            self._input(35 * 70), recent, ops.cache_latent(earlier), value_size=33, scale=0.75
        )

    def _square_products(self) -> Tensor:
        x = self._input(_RACE_WIDTH)
        for _ in range(2):
            x = ops.matmul(x, self.weights(WEIGHT_TYPES["Q4_K"], x.width, x.width))
        return x

    def _wide_attention(self) -> Tensor:
        keys = self._input(_RACE_WIDTH // 4)
        return ops.attend(self._input(_RACE_WIDTH), keys, keys, 128, 0.1)
