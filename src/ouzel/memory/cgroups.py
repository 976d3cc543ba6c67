"""The control groups that limit this process on Linux, v1 or v2. psutil does not read them."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ouzel.memory.sysfs import read_counts, read_text

_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


def memory_limits() -> Iterator[int]:
    for group in _groups("memory"):
        yield from _numbers(group, *_MEMORY_LIMITS)


def memory_headrooms() -> Iterator[int]:
    """For each memory limit, the bytes that are free or held only by reclaimable cache."""
    for group in _groups("memory"):
        stat = read_counts(group / "memory.stat")
        # Version 1 gives the figures that include a group's children under `total_`.
        cache_bytes = sum(
            stat.get(f"total_{name}", stat.get(name, 0))
            for name in ("inactive_file", "active_file")
        )
        usage = _numbers(group, "memory.current", "memory.usage_in_bytes")
        held_bytes = max(sum(usage) - cache_bytes, 0)
        for limit_bytes in _numbers(group, *_MEMORY_LIMITS):
            yield max(limit_bytes - held_bytes, 0)


def cpu_quotas() -> Iterator[float]:
    """For each CPU quota, how many CPUs it keeps busy."""
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if period:
                yield quota / period


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in some files. "max" and "-1", which mean no limit, are left out."""
    words = (word for name in names for word in read_text(group / name).split())
    return [int(word) for word in words if word.isdecimal()]


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of every group above it."""
    for line in read_text("proc/self/cgroup").splitlines() or ["0::/"]:
        controllers, _, name = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        mount, top = _mount(controller if controllers else None)
        # A container may be told its group's name on the host, and be shown only that group.
        group = PurePosixPath(name)
        parts = group.relative_to(top).parts if group.is_relative_to(top) else ()
        for depth in range(len(parts) + 1):
            yield mount.joinpath(*parts[:depth])


def _mount(v1_controller: str | None) -> tuple[Path, str]:
    """Where a hierarchy is mounted, and the name of the group at that place."""
    # A later mount hides an earlier one at the same place.
    for line in reversed(read_text("proc/self/mountinfo").splitlines()):
        match line.split():
            case [_, _, _, top, place, *_, "-", "cgroup2", _, _] if not v1_controller:
                return Path(place.lstrip("/")), top
            case [_, _, _, top, place, *_, "-", "cgroup", _, options]:
                if v1_controller in options.split(","):
                    return Path(place.lstrip("/")), top
    return Path("sys/fs/cgroup", v1_controller or ""), "/"
