"""The memory and the CPUs that this process may really use."""

from ouzel.memory.systems import system

SAFE_SHARE = 0.75  # of available memory, when no budget is given


def available_bytes() -> int:
    """What can still be taken without swapping, reclaimable cache included."""
    return system.available_bytes()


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
