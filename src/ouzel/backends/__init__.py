"""What runs a program: `cpu`, the native core, and `reference`, its definition in NumPy."""

from ouzel.backends.base import NO_PAGE, Backend, Counters, ExpertMap, Progress, Span

__all__ = ["NO_PAGE", "Backend", "Counters", "ExpertMap", "Progress", "Span"]
