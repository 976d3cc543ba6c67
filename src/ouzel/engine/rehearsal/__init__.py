"""How long a model's work takes on this machine, timed on stand-ins for its program."""

from ouzel.engine.rehearsal.programs import stored_bytes
from ouzel.engine.rehearsal.timing import Arithmetic, Misses, time_arithmetic, time_misses

__all__ = ["Arithmetic", "Misses", "stored_bytes", "time_arithmetic", "time_misses"]
