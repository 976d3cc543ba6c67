"""The kernel check covers everything, and can fail."""

from dataclasses import replace

import numpy as np
import pytest

from ouzel import OuzelError
from ouzel.backends.cpu.lowering import Lowering
from ouzel.diagnostics.doctor.kernels import TESTED_DIGEST, CheckResults, CpuKernels, check_kernels
from ouzel.diagnostics.kernel_checks import comparing
from ouzel.formats import decoding
from ouzel.formats.planes import FP4, FP4_16, FP8
from ouzel.formats.weight_types import AFFINE_TYPES, WEIGHT_TYPES
from ouzel.graph import nodes
from ouzel.kernels import find_kernels

RIGHT, WRONG = CheckResults(9, []), CheckResults(9, ["norm"])


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    checker = comparing.KernelChecker()
    checker.prepare(tmp_path_factory.mktemp("checks"), on_gpu=False)
    return checker


@pytest.fixture
def child_runs(tmp_path, monkeypatch):
    """Has the one child process run some code as it starts."""
    monkeypatch.setattr(comparing, "instruction_sets", lambda: ["portable"])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("OUZEL_KERNELS", raising=False)
    return (tmp_path / "sitecustomize.py").write_text


def test_every_op_is_checked_and_every_weight_type_in_each_op_that_reads_weights(checks):
    ops = [op for case in checks.cases.values() for op in case.program.ops]
    assert {type(op).__name__ for op in ops} == set(nodes.__all__)

    types = {*WEIGHT_TYPES.values(), *AFFINE_TYPES.values(), FP8, FP4, FP4_16}
    assert {op.table.type for op in ops if isinstance(op, nodes.Embed)} == types
    assert {op.matrices[0].type for op in ops if isinstance(op, nodes.Matmul)} == types
    assert {op.down[0].type for op in ops if isinstance(op, nodes.Experts)} == types


def test_the_kernels_in_use_agree_and_give_the_tested_digest(tmp_path):
    """The slow test of the whole command has the other instruction sets."""
    checker = comparing.KernelChecker()
    names = checker.prepare(tmp_path, on_gpu=False)
    assert [name for name in names if not checker.agrees(name)] == []
    assert checker.digest() == (TESTED_DIGEST if find_kernels().has_fma else None)


def test_one_wrong_weight_in_a_block_is_found(checks, monkeypatch):
    decode = decoding._decode

    def misread(type_name, blocks):
        values = decode(type_name, blocks)
        if type_name == "Q4_0":
            values[:, 31] = values[:, 30]
        return values

    monkeypatch.setattr(decoding, "_decode", misread)
    assert not any(checks.agrees(f"{op} Q4_0") for op in ("embedding", "matmul", "experts"))
    assert checks.agrees("matmul Q4_1")


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_a_native_result_that_is_slightly_off_or_no_number_is_found(checks, monkeypatch, factor):
    def lower(self, op, real=Lowering._lower):
        is_norm = isinstance(op, nodes.RmsNorm)
        return real(self, replace(op, weight=op.weight * factor) if is_norm else op)

    monkeypatch.setattr(Lowering, "_lower", lower)
    assert not checks.agrees("norm")


def test_a_window_that_is_one_too_long_is_found(checks, monkeypatch):
    def lower(self, op, real=Lowering._lower):
        return real(self, replace(op, window=op.window + 1) if isinstance(op, nodes.Attend) else op)

    monkeypatch.setattr(Lowering, "_lower", lower)
    assert not checks.agrees("attention in a window")


@pytest.mark.slow
def test_a_crash_is_a_failure_that_names_its_check(child_runs):
    child_runs(
        "import signal, ouzel.diagnostics.kernel_checks.comparing as c\n"
        "c.KernelChecker.agrees = lambda _, n: n != 'norm' or signal.raise_signal(signal.SIGILL)"
    )
    found = check_kernels()
    assert found.is_broken
    assert found.sets["portable"].failures == ["norm (SIGILL)"]


def test_a_check_that_stops_for_another_reason_blames_no_kernel(child_runs):
    child_runs("import os; os.write(2, b'OSError: the disk is full'); os._exit(1)")
    with pytest.raises(OuzelError, match=r"portable kernels stopped: OSError: the disk is full$"):
        check_kernels()


@pytest.mark.parametrize(
    ("chosen", "sets", "advice"),
    [
        ("avx2", {"avx2": RIGHT, "portable": RIGHT}, ""),
        ("avx2", {"avx2": WRONG, "portable": RIGHT}, "Set OUZEL_KERNELS=portable"),
        ("avx2", {"avx2": RIGHT, "portable": WRONG}, "Keep to the avx2"),
        ("avx2", {"avx2": WRONG, "portable": WRONG}, "Trust no answer"),
        ("portable", {"portable": RIGHT}, "Only the portable"),
        ("portable", {"avx2": RIGHT, "portable": RIGHT}, "Unset it to get avx2"),
        ("neon", {"avx2": RIGHT, "portable": RIGHT}, "neon, which this CPU cannot run"),
    ],
)
def test_the_advice_leads_to_the_best_kernels_that_are_right(chosen, sets, advice):
    found = CpuKernels(chosen, sets)
    assert [advice in piece for piece in found.advise()] == [True] * bool(advice)
    assert found.is_broken == (WRONG in sets.values())
