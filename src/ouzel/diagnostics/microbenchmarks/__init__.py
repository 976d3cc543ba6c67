"""How long a model's work takes on this machine, timed on stand-ins for its program."""

from ouzel.diagnostics.microbenchmarks.programs import stored_bytes
from ouzel.diagnostics.microbenchmarks.timing import (
    Arithmetic,
    Misses,
    time_arithmetic,
    time_misses,
)

__all__ = ["Arithmetic", "Misses", "stored_bytes", "time_arithmetic", "time_misses"]
