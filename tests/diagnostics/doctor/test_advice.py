"""Each trouble gets its one piece of advice, and a sound machine gets none."""

from dataclasses import replace

import pytest

from ouzel.diagnostics.doctor.cpu import Cpu
from ouzel.diagnostics.doctor.drive import Drive
from ouzel.diagnostics.doctor.memory import Memory

GIB = 1 << 30
CPU = Cpu("Any", "x86_64", ["AVX2"], cpus=8, usable_cpus=8, threads=4, is_translated=False)
MEMORY = Memory(16 * GIB, 8 * GIB, 6 * GIB, None, swap_used_bytes=0, swap_bytes_per_second=0)
DRIVE = Drive("/models", "ext4", None, 500 * GIB, None, bytes_per_second=3e9, is_direct=True)


@pytest.mark.parametrize(
    "finding",
    [
        CPU,
        MEMORY,
        DRIVE,
        replace(MEMORY, swap_used_bytes=6 * GIB),
        replace(MEMORY, swap_bytes_per_second=40_000),
        replace(MEMORY, swap_bytes_per_second=None),
        replace(DRIVE, kind="spinning"),  # as a virtual machine's SSD may claim
        replace(DRIVE, free_bytes=0, model_bytes=14 * GIB),
        replace(DRIVE, bytes_per_second=1e8, model_bytes=1 << 20),
        replace(DRIVE, bytes_per_second=None, is_direct=None, error="it is read-only"),
    ],
)
def test_what_does_no_harm_gets_no_advice(finding):
    assert list(finding.advise()) == []
    assert "None" not in " ".join(finding.describe())


@pytest.mark.parametrize(
    ("finding", "words"),
    [
        (replace(CPU, is_translated=True), "arm64 Python"),
        (replace(CPU, usable_cpus=2), "2 of 8 CPUs"),
        (replace(MEMORY, swap_bytes_per_second=30 << 20), "swapping now, at 30 MiB/s"),
        (replace(MEMORY, swap_used_bytes=6 * GIB, available_bytes=GIB), "6 GiB in swap"),
        (replace(MEMORY, available_bytes=GIB), "Only 1 GiB"),
        (replace(MEMORY, limit_bytes=2 * GIB, available_bytes=GIB), "allows 2 GiB of"),
        (replace(DRIVE, bytes_per_second=5e8), "slow or busy drive, and 500 MB/s"),
        (replace(DRIVE, kind="spinning", bytes_per_second=9e7), "spinning disk, and 90 MB/s"),
        (replace(DRIVE, kind="network", bytes_per_second=1e8), "to a local SSD"),
        (replace(DRIVE, kind="wsl"), "Linux's own file system"),
        (replace(DRIVE, kind="memory"), "RAM outside the budget"),
        (replace(DRIVE, is_direct=False, file_system="zfs"), "(zfs) refuses direct I/O"),
        (replace(DRIVE, free_bytes=3 * GIB), "Only 3 GiB is free"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_trouble_gets_its_advice_and_breaks_nothing(finding, words):
    (advice,) = finding.advise()
    assert words in advice
    assert not finding.is_broken
