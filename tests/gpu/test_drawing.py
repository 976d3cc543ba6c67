"""A token is the same, whether it is drawn on the GPU or from its logits on the CPU."""

import numpy as np
import pytest

import ouzel
from ouzel import _native as native
from ouzel.graph import ops, record
from ouzel.kernels import find_kernels
from tests import tiny
from tests.backends.bench import Bench
from tests.driving import Driver, assert_same_bits, ignore
from tests.families import case

FILTERS = [
    (0, 0, 1, 0), (1, 0, 1, 0), (1e-3, 0, 1, 0), (0.7, 1, 1, 0), (2, 3, 1, 0), (1, 64, 0.95, 0),
    (1.5, 0, 0.3, 0), (1, 0, 1, 0.05), (3, 2000, 0.9, 0.001),
]  # fmt: skip


@pytest.fixture
def held(gpu, monkeypatch, tmp_path):
    """Puts rows of logits on the GPU."""
    monkeypatch.setattr(Driver, "gpu", gpu)

    def hold(logits):
        table, one = (Bench(tmp_path).store(values) for values in (logits, logits[:, :1].copy()))

        def forward(tokens):
            ops.matmul(ops.embed(tokens, one), one)  # a program needs a trunk
            return ops.output_rows(ops.embed(tokens, table))

        driver = Driver(record(forward))
        span = driver.state().span(range(len(logits)), len(logits))
        driver.arrange(len(logits), len(logits))
        return driver.backend.run_holding([span], ignore)

    return hold


@pytest.mark.parametrize(
    "size", [case(n, str(n), is_quick=n == 2600) for n in (1, 511, 2600, 70_001)]
)
def test_every_filter_draws_the_cpus_token(held, size):
    logits = np.random.default_rng(size).normal(0, 3, (4 * len(FILTERS), size)).astype(np.float32)
    logits[1::4] = logits[1::4].round()  # with ties
    logits[2::4, size // 3 + 1 :] = -np.inf
    kernels = find_kernels()
    for position, (row, own) in enumerate(zip(held(logits), logits, strict=True)):
        arguments = (native.Filters(*FILTERS[position // 4]), size, position)
        assert row.draw(kernels, *arguments) == kernels.draw(own, *arguments)


def test_logits_that_are_not_numbers_give_no_token_and_others_can_be_fetched(held):
    logits = np.ones((4, 600), np.float32)
    logits[0, 599], logits[1, 0], logits[2] = np.nan, np.inf, -np.inf
    *broken, sound = held(logits)
    assert {row.draw(find_kernels(), native.Filters(1, 0, 1, 0), 0, 0) for row in broken} == {None}
    assert_same_bits(sound.fetch(), logits[3])


def test_logits_cross_pcie_only_for_a_request_that_needs_them(gpu, tmp_path):
    options = {"max_tokens": 6, "temperature": 2, "seed": 3, "ignore_eos": True}
    with ouzel.load(tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"]), device="cuda") as model:
        backend = model.engine.core.runner.backend
        run, held = backend.run_holding, []
        backend.run_holding = lambda *given: [Counted(row, held) for row in run(*given)]
        plain = model.generate([1, 2], **options)
        assert set(held) == {"draw"}
        for more in ({"logprobs": 1}, {"logit_bias": {5: 0}}):
            held.clear()
            assert model.generate([1, 2], **options | more).tokens == plain.tokens
            assert set(held) == {"fetch"}


class Counted:
    def __init__(self, row, calls):
        self._row, self._calls = row, calls

    def __getattr__(self, name):
        self._calls.append(name)
        return getattr(self._row, name)
