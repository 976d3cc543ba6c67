"""What runs a program: `cpu`, the native core, and `reference`, its definition in NumPy."""

from ouzel.backends.base import NO_PAGE, PICK, Backend, Counters, ExpertMap, Picks, Progress, Span

__all__ = ["NO_PAGE", "PICK", "Backend", "Counters", "ExpertMap", "Picks", "Progress", "Span"]
