"""What runs a program: `cpu` and `cuda`, and `reference`, their definition in NumPy."""

from ouzel.backends.base import NO_PAGE, PICK, Backend, Counters, ExpertMap, Picks, Progress, Span

__all__ = ["NO_PAGE", "PICK", "Backend", "Counters", "ExpertMap", "Picks", "Progress", "Span"]
