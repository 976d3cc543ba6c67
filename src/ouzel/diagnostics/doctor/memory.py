"""The memory that Ouzel may use, and whether the machine is swapping."""

import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from ouzel.diagnostics.doctor.finding import Finding
from ouzel.memory import cgroups, limits
from ouzel.sizes import format_size

_WATCH_SECONDS = 0.5
_BUSY_SWAP_BYTES_PER_SECOND = 1 << 20  # an idle machine moves a page now and then
_MUCH_SWAP_SHARE, _LITTLE_FREE_SHARE = 1 / 10, 1 / 5  # of RAM
_LITTLE_BYTES = 2 << 30  # the budget in which a model of 26B just keeps its trunk


@dataclass(frozen=True)
class Memory(Finding):
    total_bytes: int
    available_bytes: int
    default_budget_bytes: int
    limit_bytes: int | None  # set by a container or a service, if it is below the RAM
    swap_used_bytes: int
    swap_bytes_per_second: float | None

    def describe(self) -> Iterator[str]:
        yield (
            f"{format_size(self.available_bytes)} usable of {format_size(self.total_bytes)}; "
            f"--memory defaults to about {format_size(self.default_budget_bytes)}"
        )
        if self.limit_bytes is not None:
            yield f"a container or service limits it to {format_size(self.limit_bytes)}"
        rate = self.swap_bytes_per_second
        moving = "" if rate is None else f", {format_size(rate)}/s moving"
        yield f"swap: {format_size(self.swap_used_bytes)} in use{moving}"

    def advise(self) -> Iterator[str]:
        available = format_size(self.available_bytes)
        if sign := self._sign_of_swapping():
            yield (
                f"{sign} Weights that are swapped out are slower than weights read from their "
                f"file. Close other programs, and keep --memory well under {available}."
            )
        if self.limit_bytes is not None:
            yield (
                f"A container or service allows {format_size(self.limit_bytes)} of the machine's "
                f"{format_size(self.total_bytes)}. To cache more experts, raise that limit (with "
                "Docker, --memory; with systemd, MemoryMax)."
            )
        elif self.available_bytes < _LITTLE_BYTES and not sign:
            yield f"Only {available} of memory is usable. Close other programs for a large model."

    def _sign_of_swapping(self) -> str | None:
        if (rate := self.swap_bytes_per_second or 0) >= _BUSY_SWAP_BYTES_PER_SECOND:
            return f"The machine is swapping now, at {format_size(rate)}/s."
        # Swap that is merely in use may hold pages that nothing wants any more.
        has_much_swap = self.swap_used_bytes > _MUCH_SWAP_SHARE * self.total_bytes
        ours_bytes = self.limit_bytes or self.total_bytes
        if has_much_swap and self.available_bytes < _LITTLE_FREE_SHARE * ours_bytes:
            return (
                f"The machine is short of memory, with {format_size(self.swap_used_bytes)} in swap."
            )
        return None


def check_memory() -> Memory:
    total_bytes, available_bytes = psutil.virtual_memory().total, limits.available_bytes()
    with warnings.catch_warnings(action="ignore"):  # psutil warns where /proc/vmstat is hidden
        before = psutil.swap_memory()
        time.sleep(_WATCH_SECONDS)
        after = psutil.swap_memory()
    moved_bytes = after.sin + after.sout - before.sin - before.sout
    return Memory(
        total_bytes=total_bytes,
        available_bytes=available_bytes,
        default_budget_bytes=int(limits.SAFE_SHARE * available_bytes),
        limit_bytes=min((n for n in cgroups.memory_limits() if n < total_bytes), default=None),
        swap_used_bytes=after.used,
        # On Windows psutil counts no swap traffic, and on macOS it counts mapped files too.
        swap_bytes_per_second=moved_bytes / _WATCH_SECONDS if sys.platform == "linux" else None,
    )
