import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from ouzel.kernels import find_kernels
from tests.offload.metal import compiling
from tests.offload.metal.standing_in import StandIn


@pytest.fixture(scope="session")
def clang() -> None:
    if sys.platform != "linux" or not shutil.which("clang++"):
        pytest.skip("the shim for Metal needs Linux and clang++")


@pytest.fixture(scope="session")
def sanitizers(clang: None, tmp_path_factory: pytest.TempPathFactory) -> None:
    """What it takes to run a kernel."""
    program = tmp_path_factory.mktemp("clang") / "empty.cpp"
    program.write_text("int main() {}")
    try:
        compiling.run("clang++", "-fsanitize=address", program, "-o", program.with_suffix(""))
    except compiling.CompileError:
        pytest.skip("Clang's sanitizers are not installed: Debian has them in libclang-rt-dev")
    if not find_kernels().has_fma:
        pytest.skip("this CPU has no fused multiply-add")


@pytest.fixture
def metal(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[StandIn]:
    """The stand-in. The test fails if it breaks a rule, or leaks an object."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the stand-in for Metal needs Linux and g++")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("OUZEL_GPU_WITHOUT", raising=False)
    stand_in = StandIn(monkeypatch, tmp_path)
    yield stand_in
    stand_in.require_clean()
