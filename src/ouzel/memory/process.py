"""The memory that this process holds."""

from ouzel.memory.systems import system


def resident_bytes() -> int:
    """The resident size now."""
    return system.resident_bytes()


def peak_resident_bytes() -> int:
    """The largest resident size so far."""
    return system.peak_resident_bytes()


def release_free_memory() -> None:
    """Return freed heap pages to the system. Some allocators keep them until they are asked."""
    system.release_free_memory()


def share_one_heap() -> None:
    """Stop glibc from giving each new thread a heap, whose free end no trim returns."""
    system.share_one_heap()
