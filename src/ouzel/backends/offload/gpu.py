"""Opening a GPU through its API, and giving it kernels."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ouzel import _native as native
from ouzel.errors import RequestError
from ouzel.formats._codebooks import SIGNED_BYTES_IN_HEX

SHADERS = Path(__file__).with_name("shaders")  # compiled from native/offload/shaders
KERNELS = ("multiply", "attend", "attend_latent")
TYPES_WITHOUT_KERNEL = ("F32", "F16", "BF16", "FP8")
LANES = 2  # of staging memory: kLanes in offload/gpu.h

VULKAN_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(
    sys.platform, "libvulkan.so.1"
)
METAL_LIBRARIES = [
    "/usr/lib/libobjc.A.dylib",
    *(
        f"/System/Library/Frameworks/{name}.framework/{name}"
        for name in ("Foundation", "CoreGraphics", "Metal")
    ),
]

_PATIENCE_SECONDS = 15  # for one launch, which takes milliseconds
_SOFTWARE_PATIENCE_SECONDS = 600
_FEATURES = ("integer-dot", "unified-memory", "cpu")


class Facts(NamedTuple):
    name: str
    driver: str
    is_software: bool
    is_unified: bool  # it reads RAM in place. Or else it is a card, to which tiles are copied
    has_integer_dot: bool
    own_bytes: int  # of a card's memory

    @property
    def identity(self) -> "Facts":
        """What a verdict is for. The size that a driver reports may vary."""
        return self._replace(own_bytes=0)


class Counts(NamedTuple):
    """Totals since the GPU was opened. A task is one threadgroup's work."""

    gpu_tasks: int
    claimed_tasks: int  # by the CPU, while it waited
    declined_tasks: int  # left to the CPU, for their tiny or huge numbers
    uploaded_bytes: int
    waited_seconds: float


def left_out_features() -> set[str]:
    """What OUZEL_GPU_WITHOUT names, to try on one GPU how another kind would run."""
    names = set(filter(None, os.environ.get("OUZEL_GPU_WITHOUT", "").split(",")))
    if unknown := sorted(names - {*_FEATURES}):
        raise RequestError(f"OUZEL_GPU_WITHOUT names {unknown[0]}; use {', '.join(_FEATURES)}")
    return names


class Gpu:
    """The machine's best GPU for "metal" or "vulkan". Any call may raise `OffloadFailure`."""

    def __init__(self, api: str) -> None:
        self.api = api
        if api == "metal":
            self._gpu = native.OffloadGpu.metal(METAL_LIBRARIES)
        else:
            self._gpu = native.OffloadGpu.vulkan(VULKAN_LOADER)
        facts, without = Facts(*self._gpu.facts()), left_out_features()
        self.facts = facts._replace(
            is_unified=facts.is_unified and "unified-memory" not in without,
            has_integer_dot=facts.has_integer_dot and "integer-dot" not in without,
        )

    def start(
        self, kernels: Iterable[str], lane_bytes: int, *, is_alone: bool = False
    ) -> native.Offload:
        """Take staging memory, and compile. If it `is_alone`, it does all the work that it can."""
        patience = _SOFTWARE_PATIENCE_SECONDS if self.facts.is_software else _PATIENCE_SECONDS
        is_alone |= "cpu" in left_out_features()
        settings = native.OffloadSettings(lane_bytes, not self.facts.is_unified, is_alone, patience)
        books = {name: bytes.fromhex(book) for name, book in SIGNED_BYTES_IN_HEX.items()}
        offload = native.Offload(self._gpu, settings, books)
        for kernel in kernels:
            offload.add_kernel(kernel, self._shader(kernel).read_bytes())
        return offload

    def _shader(self, kernel: str) -> Path:
        if self.api == "metal":
            return SHADERS / f"{kernel}.metal"
        has_integers = kernel == "multiply" and self.facts.has_integer_dot
        return SHADERS / f"{kernel}{'_integers' * has_integers}.spv"
