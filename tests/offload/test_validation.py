"""Khronos's validation layer finds nothing wrong with our use of Vulkan."""

import os
import re
import subprocess
import sys

import pytest

from tests.offload.lavapipe import find_prefix, use_lavapipe

pytestmark = pytest.mark.slow

# That the layer is active, and that it has no cache of shaders yet.
GREETINGS = ["WARNING-CreateInstance-status-message", "WARNING-cache-file-error"]
COMPARE = """\
import pathlib, sys
from ouzel.backends.offload.checking import GpuChecker
assert all(GpuChecker("vulkan").compare(pathlib.Path(sys.argv[1])).values())
"""


@pytest.mark.parametrize("without", ["", "integer-dot,unified-memory"])
def test_every_kernel_runs_without_a_message(monkeypatch, tmp_path, without):
    use_lavapipe(monkeypatch, tmp_path)
    prefix = find_prefix()
    settings = {
        "OUZEL_GPU_WITHOUT": without,
        "XDG_CACHE_HOME": tmp_path,  # where the layer remembers which shaders it has seen
        "LD_LIBRARY_PATH": prefix / "lib",
        "VK_LAYER_PATH": prefix / "share/vulkan/explicit_layer.d",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "info,warn,perf,error",
    }
    command, env = [sys.executable, "-c", COMPARE, tmp_path], os.environ | settings
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    names = re.findall(r"^Validation [\w ]+: \[ (\S+) \]", result.stdout, re.MULTILINE)
    assert names == GREETINGS, result.stdout
    assert "ENABLE_SYNCHRONIZATION_VALIDATION" in result.stdout
