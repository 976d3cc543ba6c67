"""Arrays that the budget pays for only during one step, and which must not outstay it."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_MAPPED_BYTES = 4 << 20  # the heap may keep less than this, which saves each step its page faults


def step_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, but glibc's heap would keep up to 32 MiB of that after it is freed."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes < _MAPPED_BYTES or sys.platform == "win32":  # whose heap maps large blocks itself
        return np.empty(shape, dtype)
    pages = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)
