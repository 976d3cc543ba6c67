"""Mesa's Vulkan on the CPU, in the conda prefix that OUZEL_LAVAPIPE names."""

import os
import platform
from pathlib import Path

import pytest

from ouzel.backends.offload import gpu

BUILT = Path(__file__).parents[2] / "build/offload"  # kept, so that a build is done once
MANIFEST = f"share/vulkan/icd.d/lvp_icd.{platform.machine()}.json"


def find_prefix():
    prefix = Path(os.environ.get("OUZEL_LAVAPIPE") or "/nonexistent").absolute()
    if not (prefix / MANIFEST).exists():
        pytest.skip("OUZEL_LAVAPIPE does not name a folder that `make lavapipe` has filled")
    return prefix


def use_lavapipe(patch, folder):
    """Make it the only driver, here and in child processes. `folder` gets a link to its loader."""
    prefix = find_prefix()
    patch.setenv("VK_DRIVER_FILES", str(prefix / MANIFEST))
    patch.setenv("VK_LOADER_LAYERS_DISABLE", "~implicit~")
    patch.setenv("MESA_SHADER_CACHE_DIR", str(BUILT / "shaders"))
    patch.setenv("LP_NUM_THREADS", os.environ.get("LP_NUM_THREADS", "1"))
    use_loader(patch, prefix / "lib/libvulkan.so.1", folder)


def use_loader(patch, library, folder):
    (link := folder / "libvulkan.so.1").unlink(missing_ok=True)
    link.symlink_to(library)
    patch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
    patch.setattr(gpu, "VULKAN_LOADER", str(library))
