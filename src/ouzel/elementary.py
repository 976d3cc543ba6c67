"""Elementary functions that give the same bits on every machine.

Those of NumPy and `math`, and the operator `**`, depend on the CPU or on its C library. So nothing
that reaches a logit or a token may use them. Square roots are exact everywhere.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel._native import cos, exp, log, sin
from ouzel.kernels import find_kernels

__all__ = ["cos", "exp", "exp_each", "fast_exp", "inverse_root", "log", "power", "sin"]


def power(base: float, exponent: float) -> float:
    return exp(exponent * log(base))


def inverse_root(x: float) -> float:
    return 1 / math.sqrt(x)


def exp_each(x: NDArray[np.floating[Any]]) -> NDArray[Any]:
    """For a few numbers, at their own precision."""
    return np.array([exp(value) for value in x.tolist()], x.dtype)


def fast_exp(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """For a whole vocabulary. It is right to 1e-7, and gives 0 below -87."""
    result = np.array(x, np.float32)
    find_kernels().exponentiate(result)
    return result
