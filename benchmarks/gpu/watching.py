"""The GPU memory of processes, as nvidia-smi sees it from outside."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_QUERY = ("nvidia-smi", "--query-compute-apps=used_memory", "--format=csv,noheader,nounits")


@dataclass
class Peak:
    nbytes: int = 0


@contextmanager
def watched(milliseconds: int = 50) -> Iterator[Peak]:
    """The most that any process holds within the block. It is known once that has ended."""
    peak, command = Peak(), [*_QUERY, "-lms", str(milliseconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield peak
        finally:
            watcher.terminate()
        mib = [int(word) for word in watcher.communicate()[0].split() if word.isdigit()]
    peak.nbytes = max(mib, default=0) << 20
