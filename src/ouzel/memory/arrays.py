"""Arrays whose memory returns to the system at once, since the budget covers them for one step."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MAPPED_BYTES = 4 << 20  # a smaller array stays on the heap, which saves its page faults


def step_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, of which glibc's heap would keep up to 32 MiB after it is freed."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes < _MAPPED_BYTES or sys.platform == "win32":  # whose heap maps large blocks itself
        return np.empty(shape, dtype)
    pages = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)
