"""Driving a back end directly, with the pools and the chunks that a test chooses."""

import numpy as np

from ouzel.backends import cuda
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.reference import ReferenceBackend
from ouzel.engine.kv_cache import KvCache
from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampler import Sampler
from ouzel.engine.sampling_params import SamplingParams
from ouzel.kernels import find_kernels
from ouzel.memory import Layout, Ledger, Needs, make_plan, take_inventory
from ouzel.options import check_options


def ignore(share):
    pass


class Driver:
    """`tiles` and `slots` default to all. `threads=None` takes the reference back end.

    With a GPU they are those on it, and `pinned` gives the tiles and the slots in RAM.
    """

    gpu = None
    link = None  # if it has a speed, in bytes a second, the CPU takes a share of the GPU's misses

    def __init__(
        self, program, *, threads=2, tiles=None, slots=None, pinned=(0, 3), float32_kv=False
    ):
        inventory = take_inventory(program, float32_kv=float32_kv)
        if threads is None:
            self.backend = ReferenceBackend(program, inventory)
        elif self.gpu:
            cuda.DEVICE.require_supported(program)
            self.backend = CudaBackend(
                program, inventory, self.gpu, threads=threads * bool(self.link)
            )
        else:
            self.backend = CpuBackend(program, inventory, threads)
        self.backend.open(1 << 32)
        if self.link and isinstance(self.backend, CudaBackend):
            self.backend.assume_link(self.link)
        self._vocabulary = program.vocabulary
        self._inventory = inventory
        self.resize(tiles, slots, pinned)
        needs = Needs(inventory, self.backend.activation_bytes, program.vocabulary, fixed_bytes=0)
        self._ledger = Ledger(make_plan(needs, 1 << 40, None, 1 << 20), self.backend)

    def resize(self, tiles=None, slots=None, pinned=(0, 3)):
        """From the next step on."""

        def pools(tiles, slots):
            counts, all_tiles = self._inventory.expert_counts.values(), len(self._inventory.tiles)
            tiles = all_tiles if tiles is None else min(tiles, all_tiles)
            return tiles, tuple(min(slots or count, count) for count in counts)

        self._pools = (*pools(tiles, slots), *pools(*pinned))

    def state(self):
        return KvCache(self._ledger)

    def arrange(self, rows, outputs):
        self.backend.arrange(Layout(self.backend.activation_bytes(rows, outputs), *self._pools))

    def step(self, spans):
        outputs = sum(span.outputs for span in spans)
        self.arrange(sum(len(span.tokens) for span in spans), outputs)
        logits = np.full((outputs, self._vocabulary), np.nan, np.float32)
        self.backend.run(spans, logits, ignore)
        return logits

    def logits(self, tokens, chunk=None, beside=None):
        """`beside` is a sequence whose rows, seven at a time, come first in every step."""
        ours, other, parts = self.state(), self.state(), []
        for step, start in enumerate(range(0, len(tokens), chunk or len(tokens))):
            rows = tokens[start : start + (chunk or len(tokens))]
            spans = {}
            if beside and (others := beside[7 * step : 7 * step + 7]):
                spans[other] = other.span(others, outputs=step % 2)
            spans[ours] = ours.span(rows, outputs=len(rows))
            parts.append(self.step(list(spans.values()))[-len(rows) :])
            for state, span in spans.items():
                state.commit(span)
        return np.concatenate(parts)


def assert_same_bits(actual, expected):
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


def assert_close(actual, expected, share):
    """The largest error is at most this share of the expected values' range."""
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= share * (np.ptp(expected) or 1)


def make_sampler(prompt=(), **options):
    params = SamplingParams(**check_options(SamplingParams, options))
    return Sampler(params, prompt, GenerationRules(), find_kernels())
