"""Chooses the instruction set whose kernels the CPU runs."""

import os

from ouzel import _native as native
from ouzel.errors import RequestError


def find_kernels() -> native.Kernels:
    """The kernels that OUZEL_KERNELS names, or else the best."""
    available = {kernels.name: kernels for kernels in native.available_kernels()}
    name = os.environ.get("OUZEL_KERNELS") or next(iter(available))
    if name not in available:
        raise RequestError(f"OUZEL_KERNELS is {name!r}; this CPU runs {' and '.join(available)}")
    return available[name]
