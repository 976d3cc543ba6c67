"""Whole models give the same bits on Arm, and with a C library that rounds differently."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import granite
from benchmarks.arm.emulated import TOOLS, ArmPython
from ouzel.diagnostics.doctor.kernels import TESTED_DIGEST
from ouzel.kernels import find_kernels
from tests.families import FAMILIES, folders

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"),
    pytest.mark.skipif(not find_kernels().has_fma, reason="needs a fused multiply-add"),
]

# For each model, a digest of its logits, and an answer that is drawn with its log probabilities.
MODELS = """
import hashlib, sys, ouzel
length = int(sys.argv[1])
for path in sys.argv[2:]:
    with ouzel.load(path, memory="2GiB", threads=2, device="cpu") as model:
        tokens = [5 + i * i % 97 for i in range(length)]
        answer = model.generate(tokens[:3], max_tokens=3, temperature=1, seed=1, logprobs=2)
        print(path, hashlib.sha256(model.logits(tokens)).hexdigest(), answer.logprobs)
"""
DOCTOR = """
import pathlib, sys
from ouzel.diagnostics.kernel_checks.comparing import KernelChecker
checker = KernelChecker()
assert all(map(checker.agrees, checker.prepare(pathlib.Path(sys.argv[1]), False)))
print(checker.digest())
"""


def output_of(*command, **env):
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def tiny_models(tmp_path_factory):
    """The arguments that run every family, and what this machine's best kernels then print."""
    paths = [tmp_path_factory.mktemp("family") / name for name in FAMILIES]
    for path, family in zip(paths, FAMILIES.values(), strict=True):
        folders.write_published(path, family)
    arguments = ("-c", MODELS, "150", *paths)
    expected = output_of(sys.executable, *arguments)
    assert len(expected) == len(FAMILIES)
    return arguments, expected


@pytest.fixture(scope="module")
def arm_python():
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    python = ArmPython()
    python.install()
    return python.command()


@pytest.mark.parametrize("kernels", ["neon", "portable"])
def test_every_family_has_the_same_bits_on_arm(arm_python, tiny_models, kernels):
    arguments, expected = tiny_models
    assert output_of(*arm_python, *arguments, OUZEL_KERNELS=kernels) == expected


def test_arm_gives_the_tested_digest(arm_python, tmp_path):
    assert output_of(*arm_python, "-c", DOCTOR, tmp_path, OUZEL_KERNELS="neon") == [TESTED_DIGEST]


def test_granite_has_the_same_bits_on_every_instruction_set(arm_python, peer):
    from ouzel.diagnostics.kernel_checks.comparing import instruction_sets

    arguments = ("-c", MODELS, "5", *(granite.gguf_path(peer, quant) for quant in granite.QUANTS))
    on_arm = output_of(*arm_python, *arguments, OUZEL_KERNELS="neon")
    for name in instruction_sets():
        assert output_of(sys.executable, *arguments, OUZEL_KERNELS=name) == on_arm


def test_neither_the_c_library_nor_numpy_reaches_a_logit(tiny_models, tmp_path):
    from numpy._core._multiarray_umath import __cpu_dispatch__

    library, source = tmp_path / "rough_math.so", Path(__file__).with_name("rough_math.cpp")
    output_of("c++", "-O1", "-shared", "-fPIC", "-fno-builtin", source, "-o", library)
    # Without its vector code, NumPy calls the C library too.
    env = {"LD_PRELOAD": str(library), "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__)}
    probe = "import math, numpy as np\nprint(math.log(3), np.exp(np.float32(1)), 3**0.5, sep='\\n')"
    exact, rough = (output_of(sys.executable, "-c", probe, **own) for own in ({}, env))
    assert all(a != b for a, b in zip(exact, rough, strict=True))

    arguments, expected = tiny_models
    assert output_of(sys.executable, *arguments, **env) == expected
