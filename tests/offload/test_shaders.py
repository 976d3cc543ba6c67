"""The shaders that the package ships."""

import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from ouzel.backends.offload.gpu import SHADERS
from tests.offload.lavapipe import find_prefix

COMPILER = Path(__file__).parents[2] / "native/offload/shaders/compile.py"
STALE = "run `make shaders`"


def test_they_were_compiled_from_these_sources():
    digest = runpy.run_path(COMPILER)["sources_digest"]()
    assert (SHADERS / "sources.sha256").read_text().strip() == digest, STALE


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("slangpy"), reason="the extra `shaders` is not installed")
def test_compiling_again_gives_the_same_bytes(tmp_path):
    subprocess.run([sys.executable, COMPILER, tmp_path], check=True)
    ours, shipped = ({f.name: f.read_bytes() for f in d.iterdir()} for d in (tmp_path, SHADERS))
    assert [name for name in {*ours, *shipped} if ours.get(name) != shipped.get(name)] == [], STALE


@pytest.mark.parametrize("path", sorted(SHADERS.glob("*.spv")), ids=lambda path: path.name)
def test_the_spirv_is_valid_for_vulkan_1_2(path):
    command = [find_prefix() / "bin/spirv-val", "--target-env", "vulkan1.2", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
