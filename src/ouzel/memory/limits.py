"""The memory and the CPUs that this process may really use."""

import time

from ouzel.memory.systems import system

SAFE_SHARE = 0.75  # of available memory, when no budget is given


def available_bytes() -> int:
    """What can still be taken without swapping, reclaimable cache included."""
    return system.available_bytes()


def total_bytes() -> int:
    """The machine's RAM."""
    return system.total_bytes()


def limit_bytes() -> int | None:
    """The tightest limit that a container or a service sets, if it is below the machine's RAM."""
    return system.limit_bytes()


def swap_used_bytes() -> int:
    return system.swap_used_bytes()


def swap_bytes_per_second(seconds: float) -> float | None:
    """What moves to and from swap in the next so many seconds, if the system tells."""
    if (before := system.swap_moved_bytes()) is None:
        return None
    time.sleep(seconds)
    return ((system.swap_moved_bytes() or 0) - before) / seconds


def usable_cpus() -> int:
    """Logical CPUs, within the affinity mask and any quota."""
    return system.usable_cpus()


def default_threads() -> int:
    """Physical performance cores, within the same limits; efficiency cores if there are no others.

    A core's second thread adds no memory bandwidth, and a slow core delays the end of every loop.
    """
    return min(system.performance_cores(), system.usable_cpus())


def choose_threads(asked: int | None) -> int:
    """Threads that spin while they wait for a CPU are far slower than fewer threads."""
    return default_threads() if asked is None else min(int(asked), usable_cpus())
