"""Driving a back end directly, with the pools and the chunks that a test chooses."""

import numpy as np

from ouzel.backends.cpu import CpuBackend
from ouzel.backends.reference import ReferenceBackend
from ouzel.engine.state import State
from ouzel.memory import Layout, Ledger, Needs, make_plan, take_inventory


def ignore(share):
    pass


class Driver:
    """`tiles` and `slots` default to all. `threads=None` takes the reference back end."""

    def __init__(self, program, *, threads=2, tiles=None, slots=None, float32_state=False):
        inventory = take_inventory(program, float32_state=float32_state)
        if threads is None:
            self.backend = ReferenceBackend(program, inventory)
        else:
            self.backend = CpuBackend(program, inventory, threads)
        self.backend.open(1 << 32)
        self._vocabulary = program.vocabulary
        self._tiles = len(inventory.tiles) if tiles is None else tiles
        self._slots = tuple(min(slots or n, n) for n in inventory.expert_counts.values())
        needs = Needs(inventory, self.backend.activation_bytes, program.vocabulary, fixed_bytes=0)
        self._ledger = Ledger(make_plan(needs, 1 << 40, None, 1 << 20), self.backend)

    def state(self):
        return State(self._ledger)

    def step(self, spans):
        rows, outputs = sum(len(s.tokens) for s in spans), sum(s.outputs for s in spans)
        activation_bytes = self.backend.activation_bytes(rows, outputs)
        self.backend.arrange(Layout(activation_bytes, self._tiles, self._slots))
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
