"""A slower drive than this machine's, for the processes that are given its environment."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SlowDrive:
    bytes_per_second: float
    latency_seconds: float

    def environment(self, folder: Path) -> dict[str, str]:
        """Builds, in `folder`, the library that paces the reads."""
        library = folder / f"slow-drive-{self.bytes_per_second:g}-{self.latency_seconds:g}.so"
        source = Path(__file__).with_suffix(".cpp")
        speeds = [
            f"-DBYTES_PER_SECOND={self.bytes_per_second:e}",
            f"-DLATENCY_SECONDS={self.latency_seconds:e}",
        ]
        command = ["c++", "-std=c++20", "-O2", "-shared", "-fPIC", *speeds]
        subprocess.run([*command, source, "-o", library], check=True)
        return {"LD_PRELOAD": str(library.resolve())}
