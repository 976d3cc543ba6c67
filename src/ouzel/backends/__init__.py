"""What runs a program: `cpu`, the native core, and `reference`, its definition in NumPy."""

from ouzel.backends.base import Backend, Counters, Progress, Span

__all__ = ["Backend", "Counters", "Progress", "Span"]
