"""Runs a program on the CPU alone and with a GPU, and compares the bits."""

from collections import defaultdict
from contextlib import closing
from itertools import count, islice

import numpy as np

from ouzel.backends.offload.gpu import KERNELS, Counts, Gpu
from tests.driving import Driver
from tests.families import case

LANE_BYTES = 4 << 20


def modes(*quick, slow):
    """Parameters for the fixture `helper`."""
    return [case(name, name, name in quick) for name in (*quick, *slow)]


def total_rows(steps):
    return sum(map(sum, steps))


def run_steps(driver, steps, tokens=None):
    """Yields each step's logits. A step is given as the rows that it has of each sequence."""
    states, tokens = defaultdict(driver.state), iter(tokens or count())
    for step in steps:
        parts = {states[i]: [*islice(tokens, rows)] for i, rows in enumerate(step) if rows}
        spans = {state: state.span(own, outputs=len(own)) for state, own in parts.items()}
        yield driver.step([*spans.values()])
        for state, span in spans.items():
            state.commit(span)


def assert_same_words(actual, expected):
    """Infinities and NaNs are allowed."""
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


class Helper:
    """A GPU with its kernels. `facts` may make it run as another kind would."""

    def __init__(self, **facts):
        self.gpu = Gpu("vulkan")
        self.gpu.facts = self.gpu.facts._replace(**facts)
        self.gpu.start(KERNELS, LANE_BYTES)

    def start(self, lane_bytes=LANE_BYTES, is_alone=True):
        return self.gpu.start((), lane_bytes, is_alone=is_alone)

    def compare(
        self, program, steps, *, offload=None, unhelped=0, tokens=None, threads=1, **options
    ):
        """Returns the CPU's logits, and the GPU's counts for each step after the `unhelped`."""
        offload, counts = offload or self.start(), []
        alone, helped = (Driver(program, threads=n, **options) for n in (1, threads))
        with closing(alone.backend), closing(helped.backend):
            expected, actual = [*run_steps(alone, steps, tokens)], run_steps(helped, steps, tokens)
            for index, logits in enumerate(expected):
                if index == unhelped:
                    helped.backend.set_offload(offload)
                before = offload.counts()
                assert_same_words(next(actual), logits)
                counts.append(Counts(*np.subtract(offload.counts(), before)))
        return np.concatenate(expected), counts[unhelped:]

    def check(self, program, steps, lane_bytes=LANE_BYTES, **options):
        """The GPU works in every step, declines nothing, and gives the CPU's bits."""
        logits, counts = self.compare(program, steps, offload=self.start(lane_bytes), **options)
        assert np.isfinite(logits).all()
        assert logits.any()
        for step in counts:
            assert step.gpu_tasks > step.claimed_tasks == step.declined_tasks == 0
            assert (step.uploaded_bytes == 0) == self.gpu.facts.is_unified
