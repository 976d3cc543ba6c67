"""An install needs no compiler, and runs outside the checkout and on a CPU without AVX2."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from native.toolchain import build_backend

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
REQUEST = ["abc", "--raw", "--json", "--max-tokens=8", "--seed=1", "--ignore-eos"]


def answer(*command, **options):
    return json.loads(subprocess.check_output([*command, *REQUEST], **options))


@pytest.fixture
def build_folder(monkeypatch):
    """An empty one, two levels below the sources as `make`'s is, so that ccache knows the files."""
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        monkeypatch.setenv("SKBUILD_BUILD_DIR", os.path.relpath(folder, ROOT))
        yield


@pytest.mark.usefixtures("build_folder")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(tmp_path, mixed_gguf, source, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # where pip clones
    monkeypatch.setenv("CCACHE_BASEDIR", str(ROOT if source == "wheel" else tmp_path))
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, package = tmp_path / "venv/bin/pip", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("ouzel-*.whl")
    subprocess.run([pip, "install", "-q", package], check=True)

    installed = answer(tmp_path / "venv/bin/ouzel", "run", mixed_gguf, cwd=tmp_path)
    assert installed["tokens"] == answer(sys.executable, "-m", "ouzel", "run", mixed_gguf)["tokens"]
    subprocess.run([tmp_path / "venv/bin/python", ROOT / "tests/wheel/smoke.py"], check=True)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_install_needs_no_compiler(tmp_path: Path, mixed_gguf: Path, installer: str) -> None:
    """PATH holds only git and what it runs. OUZEL_TEST_PYTHON may name another Python."""
    python = os.environ.get("OUZEL_TEST_PYTHON", sys.executable)
    subprocess.run([python, "-m", "venv", tmp_path / "venv"], check=True)
    scripts, path = tmp_path / "venv/bin", tmp_path / "path"
    path.mkdir()
    for tool in ("git", "basename", "sed", "uname"):
        (path / tool).symlink_to(shutil.which(tool))
    compilers = ("CXX", "CMAKE_CXX_COMPILER_LAUNCHER")
    bare = {name: value for name, value in os.environ.items() if name not in compilers}
    bare |= {"PATH": str(path), "UV_TOOL_DIR": str(tmp_path), "UV_TOOL_BIN_DIR": str(path)}
    if installer == "pip":
        subprocess.run([scripts / "pip", "install", "-q", ROOT], env=bare, check=True)
    else:
        subprocess.run([scripts / "pip", "install", "-q", "uv"], check=True)
        install = [scripts / "uv", "tool", "install", "--no-cache", "--python", python]
        subprocess.run([*install, f"git+{ROOT.as_uri()}"], env=bare, check=True)
        scripts = tmp_path / "ouzel/bin"

    (module,) = scripts.parent.glob("lib/*/site-packages/ouzel/_native*.so")
    assert b"libstdc++.so" not in module.read_bytes()
    installed = answer(scripts / "ouzel", "run", mixed_gguf, cwd=tmp_path, env=bare)
    expected = answer(sys.executable, "-m", "ouzel", "run", mixed_gguf)
    assert installed["tokens"] == expected["tokens"]
    assert installed["stats"]["backend"] == expected["stats"]["backend"]
    subprocess.run([scripts / "python", ROOT / "tests/wheel/smoke.py"], env=bare, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize(
    ("compiler", "needs_zig"),
    [
        ("g++", False),
        ("g++ -U__GNUC__ -D__GNUC__=11", True),
        ("g++ -D_MSC_VER=1944", True),
        ("g++ -nostdlib", True),
        ("no-such-compiler", True),
    ],
)
def test_zig_is_required_only_in_place_of_a_bad_compiler(
    monkeypatch: pytest.MonkeyPatch, compiler: str, needs_zig: bool
) -> None:
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(os, "environ", os.environ | {"CXX": compiler})  # the hooks change it
    assert (build_backend.ZIG in build_backend.get_requires_for_build_wheel()) == needs_zig
    assert (build_backend.ZIG in build_backend.get_requires_for_build_editable()) == needs_zig


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    result = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
@pytest.mark.parametrize(
    ("cpu", "backend"), [("Nehalem", "cpu-portable-unfused"), ("Opteron_G5", "cpu-portable")]
)
def test_a_cpu_without_avx2_gets_the_portable_kernels(mixed_gguf, monkeypatch, cpu, backend):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it can force AVX2 on NumPy
    run = [sys.executable, "-m", "ouzel", "run", mixed_gguf]
    emulated = answer("qemu-x86_64", "-cpu", cpu, *run)
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    assert emulated["stats"]["backend"] == backend
    assert emulated["tokens"] == answer(*run)["tokens"]
