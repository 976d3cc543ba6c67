"""What runs a program: `cpu`, alone or with `offload`; `cuda`; and their NumPy `reference`."""

from ouzel.backends.base import NO_PAGE, PICK, Backend, Counters, ExpertMap, Picks, Progress, Span

__all__ = ["NO_PAGE", "PICK", "Backend", "Counters", "ExpertMap", "Picks", "Progress", "Span"]
