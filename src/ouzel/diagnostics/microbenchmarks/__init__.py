"""Times parts of a model's program on this machine, without needing its weights."""

from ouzel.diagnostics.microbenchmarks.timing import (
    ArithmeticCosts,
    MissCosts,
    time_arithmetic,
    time_misses,
)

__all__ = ["ArithmeticCosts", "MissCosts", "time_arithmetic", "time_misses"]
