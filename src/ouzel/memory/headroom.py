"""A size for the process that is the same in every run, from which the default context follows.

The measured size differs from run to run, and rounding it would only move the edge at which that
shows. So the size is estimated from counts, which do not differ, and well above what is measured.
"""

import sys
from functools import cache

from ouzel.memory.inventory import Inventory

_INTERPRETER_BYTES = 20 << 20
_MODULE_BYTES = 70 << 10
_MODULES_STEP_BYTES = 16 << 20  # so that a script and `ouzel run` come to the same estimate
_TOKEN_BYTES = 160  # of the tokenizer
_EXPERT_BYTES = 1 << 10  # of the program
_OTHER_STEP_BYTES = 32 << 20  # in which whatever else a caller holds is counted


def headroom_bytes(held_bytes: int, vocabulary: int, inventory: Inventory) -> int:
    """From what the process holds up to the estimate, which is trusted to twice that at most."""
    experts = sum(inventory.expert_counts.values())
    estimate = _code_bytes() + vocabulary * _TOKEN_BYTES + experts * _EXPERT_BYTES
    headroom = estimate - held_bytes
    return min(headroom if headroom >= 0 else headroom % _OTHER_STEP_BYTES, held_bytes)


@cache
def _code_bytes() -> int:
    """As at the first load, so that a model which is loaded again keeps its context."""
    nbytes = _INTERPRETER_BYTES + len(sys.modules) * _MODULE_BYTES
    return nbytes + -nbytes % _MODULES_STEP_BYTES
