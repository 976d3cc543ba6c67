"""The cases of `ouzel doctor`, which have every op, against NumPy and in steps of every size."""

from pathlib import Path

import pytest

from ouzel.diagnostics.kernel_checks.cases import ROWS, CaseBuilder
from tests.driving import Driver, assert_same_bits

pytestmark = pytest.mark.slow

TYPES = ("Q4_K",)  # tests/backends has the others
NAMES = [case.name for case in CaseBuilder(Path()).cases(TYPES)]


@pytest.mark.parametrize("name", NAMES)
def test_it_matches_numpy_with_the_same_bits_in_any_step(gpu, monkeypatch, tmp_path, name):
    builder, tokens = CaseBuilder(tmp_path / "samples"), list(range(ROWS))
    _, program, tolerance, float32_kv = next(c for c in builder.cases(TYPES) if c.name == name)
    builder.save()
    monkeypatch.setattr(Driver, "gpu", gpu)
    actual = Driver(program, float32_kv=float32_kv).logits(tokens)
    expected = Driver(program, threads=None, float32_kv=float32_kv).logits(tokens)
    assert abs(actual - expected).max() <= tolerance * abs(expected).max()
    streamed = Driver(program, tiles=0, slots=2, float32_kv=float32_kv)
    assert_same_bits(streamed.logits(tokens, chunk=3, beside=tokens[:21]), actual)
