"""How much of the processor other programs take while this one is timed."""

import time

import psutil

from ouzel.memory.cores import allowed_cpus

_FEWEST_SECONDS = 1.0  # in less, a few ticks of the system's clock would pass for a load
_NOT_WORK = ("idle", "iowait", "guest", "guest_nice")  # Linux counts a guest's time as user's too


class OthersLoad:
    def __init__(self) -> None:
        self._cpus = allowed_cpus()
        self._began, self._before = time.monotonic(), self._others_seconds()

    def share(self) -> float:
        """Of the time of this process's CPUs, since it was made. A hypervisor's part counts."""
        seconds = max(_FEWEST_SECONDS, time.monotonic() - self._began) * len(self._cpus)
        return min(1.0, max(0.0, (self._others_seconds() - self._before) / seconds))

    def _others_seconds(self) -> float:
        ours = (t for cpu, t in enumerate(psutil.cpu_times(percpu=True)) if cpu in self._cpus)
        work = (n for times in ours for kind, n in times._asdict().items() if kind not in _NOT_WORK)
        return float(sum(work)) - time.process_time()
