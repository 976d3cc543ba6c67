"""What a user installs runs outside the checkout, and on a CPU without AVX2."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
REQUEST = ["abc", "--raw", "--json", "--max-tokens=8", "--seed=1", "--ignore-eos"]


def answer(*command, **options):
    return json.loads(subprocess.check_output([*command, *REQUEST], **options))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(tmp_path, mixed_gguf, source):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, package = tmp_path / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("ouzel-*.whl")
    subprocess.run([pip, "install", "-q", package], check=True)

    installed = answer(tmp_path / "venv/bin/ouzel", "run", mixed_gguf, cwd=tmp_path)
    assert installed["tokens"] == answer(sys.executable, "-m", "ouzel", "run", mixed_gguf)["tokens"]
    subprocess.run([tmp_path / "venv/bin/python", ROOT / "tests/wheel/smoke.py"], check=True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    result = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_a_cpu_without_avx2_gets_the_portable_kernels(mixed_gguf, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it can force AVX2 on NumPy
    run = [sys.executable, "-m", "ouzel", "run", mixed_gguf]
    emulated = answer("qemu-x86_64", "-cpu", "Nehalem", *run)
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    assert emulated["stats"]["backend"] == "cpu-portable"
    assert emulated["tokens"] == answer(*run)["tokens"]
