"""An estimate of the process's size that is the same in every run, so the default context is too.

The measured size varies, and rounding it would only move the edge at which that shows. So the
estimate is made from counts, which do not vary, and lies well above the measured size.
"""

import sys
from functools import cache

from ouzel.memory.inventory import Inventory

# A script, `ouzel run` and `ouzel plan` have 510 to 650 modules. They come to the same estimate,
# since one step reaches from 483 modules to 716.
_INTERPRETER_BYTES = 15 << 20
_MODULE_BYTES = 70 << 10
_MODULES_STEP_BYTES = 16 << 20
_TOKEN_BYTES = 160  # of the tokenizer
_EXPERT_BYTES = 1 << 10  # of the program
_OTHER_STEP_BYTES = 32 << 20  # the rest of what a caller holds is rounded up to this


def headroom_bytes(held_bytes: int, vocabulary: int, inventory: Inventory) -> int:
    """Bytes to add to the measured `held_bytes` to reach the estimate, but at most as many."""
    experts = sum(inventory.expert_counts.values())
    estimate = _code_bytes() + vocabulary * _TOKEN_BYTES + experts * _EXPERT_BYTES
    headroom = estimate - held_bytes
    return min(headroom if headroom >= 0 else headroom % _OTHER_STEP_BYTES, held_bytes)


@cache
def _code_bytes() -> int:
    """The size of Python and its modules. Cached, so that a reloaded model keeps its context."""
    nbytes = _INTERPRETER_BYTES + len(sys.modules) * _MODULE_BYTES
    return nbytes + -nbytes % _MODULES_STEP_BYTES
