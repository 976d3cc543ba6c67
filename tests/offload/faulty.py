"""Builds faulty_vulkan.cpp, and puts it in the place of Vulkan's loader."""

import ctypes
import mmap
import os
import shutil
import subprocess
import tempfile
from enum import IntEnum
from hashlib import sha256
from pathlib import Path

import pytest

from tests.offload.lavapipe import BUILT, find_prefix, use_loader

INTEGRATED, DISCRETE = 1, 2  # VkPhysicalDeviceType
OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, UNKNOWN_ERROR = -1, -2, -13  # VkResult

_SOURCE = Path(__file__).with_name("faulty_vulkan.cpp")


class Fault(IntEnum):
    NONE = 0
    ERROR = 1  # one call of any kind returns `code`
    LOSS = 2  # of the device
    HANG = 3  # every wait times out at once
    STALL = 4  # no launch ends until the fault is taken back
    DROP = 5  # of one launch
    CORRUPTION = 6  # of every result
    SIGNAL = 7  # a call raises the signal `code`
    FREEZE = 8  # a call never returns


class State(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in [
            "test_process",
            # The pose. Zero leaves lavapipe's own.
            "device_type", "driver_version", "has_copy_engine", "heap_bytes", "page_bytes",
            # `countdown` is how many chances the fault lets pass, and `strikes` how many it took.
            "fault", "code", "countdown", "strikes_child", "strikes",
            "child_launches", "launches",
            # What the test's own process holds now.
            "objects", "wrapped_ranges", "own_bytes",
            "misuses",
        ]
    )  # fmt: skip

    def fail(self, fault, after=0, code=OUT_OF_DEVICE_MEMORY, in_child=False):
        self.fault, self.countdown, self.code = fault, after, code
        self.strikes_child, self.strikes = in_child, 0

    def pose_as_card(self):
        self.device_type, self.has_copy_engine = DISCRETE, True

    def assert_all_is_freed(self):
        counts = self.objects, self.wrapped_ranges, self.own_bytes, self.misuses
        assert counts == (0, 0, 0, 0), counts


def wrap_loader(patch, folder):
    """Returns its `State`."""
    prefix, path = find_prefix(), folder / "state"
    use_loader(patch, _build(prefix), folder)
    patch.setenv("REAL_VULKAN", str(prefix / "lib/libvulkan.so.1"))
    patch.setenv("FAULTY_VULKAN", str(path))
    path.write_bytes(State(test_process=os.getpid()))
    with path.open("r+b") as file:
        return State.from_buffer(mmap.mmap(file.fileno(), 0))


def _build(prefix):
    library = BUILT / f"faulty-{sha256(_SOURCE.read_bytes()).hexdigest()[:24]}.so"
    if not library.exists():
        if not shutil.which("g++"):
            pytest.skip("the faulty loader needs g++")
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-I", prefix / "include"]
            subprocess.run(["g++", *flags, _SOURCE, "-o", f"{folder}/built"], check=True)
            Path(folder, "built").replace(library)
    return library
