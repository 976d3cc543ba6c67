"""Opening Metal, compiling and waiting, and each way in which they may fail."""

import re
import sys
import time
from pathlib import Path

import pytest

from ouzel import _native as native
from ouzel.backends.offload.gpu import Gpu
from tests.offload.metal.probing import kernel_source
from tests.offload.metal.standing_in import StandIn, library_path

resource = pytest.importorskip("resource")

IDLE = kernel_source("threadgroup array<uint, 100> all; all[index % 100] = 0;", "multiply")
EMPTY = kernel_source("", "multiply")


def start(patience_seconds: float = 15) -> native.Offload:
    settings = native.OffloadSettings(1 << 20, False, True, patience_seconds)
    return native.Offload(native.OffloadGpu.metal([library_path()]), settings, {})


def failure(reason: str) -> pytest.RaisesExc[native.OffloadFailure]:
    return pytest.raises(native.OffloadFailure, match=f"^{reason}$")


def test_without_its_libraries_metal_needs_a_mac(tmp_path: Path) -> None:
    with failure("Metal needs a Mac"):
        native.OffloadGpu.metal([str(tmp_path / "Metal")])


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's C library")
def test_a_missing_function_is_named() -> None:
    with failure("this system's Metal lacks objc_msgSend"):
        native.OffloadGpu.metal(["libc.so.6"])


def test_the_driver_changes_with_each_build_of_macos(metal: StandIn) -> None:
    facts = Gpu("metal").facts
    assert facts == (
        "Apple M1 stand-in",
        "macOS Version 15.0 (Build 24A335)",
        False,
        True,
        False,
        0,
    )
    metal.set(build="24A348")
    assert Gpu("metal").facts.driver != facts.driver


@pytest.mark.parametrize(
    "settings", [{"devices": "ica"}, {"devices": "", "default_device": "a"}, {"macos": 26}]
)
def test_apples_gpu_is_found(metal: StandIn, settings: dict[str, object]) -> None:
    metal.set(**settings)
    assert Gpu("metal").facts.name == "Apple M1 stand-in"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"macos": 14}, r"Metal needs macOS 15 or newer, and this is macOS Version 14\.0 .*"),
        ({"macos": 10}, "Metal needs macOS 15 or newer.*"),
        ({"devices": ""}, "Metal finds no GPU"),
        ({"devices": "i"}, "Metal needs the GPU of an M1 or newer, and this is the other GPU"),
        ({"devices": "c"}, "Metal needs the GPU of an M1 or newer.*"),
        ({"refused": "newCommandQueue"}, "Metal gave it no command queue"),
        ({"buffer_bytes": 1 << 20}, r"Metal cannot share \d+ bytes with it"),
        (
            {"refused": "newBufferWithBytesNoCopy:length:options:deallocator:"},
            r"Metal cannot share \d+ bytes with it",
        ),
    ],
)
def test_an_unfit_mac_is_told_why(metal: StandIn, settings: dict[str, object], reason: str) -> None:
    metal.set(**settings)
    with failure(reason):
        start()


def test_metal_cannot_pose_as_a_card(metal: StandIn, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "unified-memory")
    with failure("it has no memory of its own"):
        Gpu("metal").start([], 1 << 20)


@pytest.mark.slow
@pytest.mark.usefixtures("sanitizers")
@pytest.mark.parametrize(
    ("source", "settings", "reason"),
    [
        (kernel_source("oops;"), {}, r"program_source:8:5: error: use of undeclared \w+ 'oops'"),
        (kernel_source("", "other"), {}, "its source does not define it"),
        (IDLE, {"threads": 255}, "a threadgroup cannot have 256 threads"),
        (IDLE, {"threadgroup_bytes": 399}, "a threadgroup cannot have 400 bytes"),
        (IDLE, {"refused": "newComputePipelineStateWithFunction:error:"}, "no reason was given"),
    ],
    ids=["error", "name", "threads", "memory", "pipeline"],
)
def test_a_kernel_that_cannot_run_is_refused_in_one_line(
    metal: StandIn, source: str, settings: dict[str, object], reason: str
) -> None:
    metal.set(**settings)
    with failure(f"Metal cannot run the kernel multiply: {reason}"):
        start().add_kernel("multiply", source.encode())


def test_a_damaged_source_never_reaches_metal(metal: StandIn) -> None:
    with failure("a kernel's source is damaged"):
        start().add_kernel("multiply", b"\xff")


@pytest.mark.slow
@pytest.mark.usefixtures("sanitizers")
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (
            {"refused": "commandBufferWithUnretainedReferences"},
            "Metal takes no more commands for it",
        ),
        ({"refused": "computeCommandEncoder"}, "Metal takes no more commands for it"),
        ({"failing_commit": 2}, re.escape("Metal stopped its work: Internal Error (0000000e)")),
    ],
)
def test_a_failed_launch_is_reported(
    metal: StandIn, settings: dict[str, object], reason: str
) -> None:
    metal.set(**settings)
    with failure(reason):
        start().add_kernel("multiply", EMPTY.encode())


@pytest.mark.slow
@pytest.mark.usefixtures("sanitizers")
def test_a_wait_sleeps_until_it_is_woken(metal: StandIn) -> None:
    """A loop that spins would take time, and one that polls would often give up the core."""
    offload = start()
    metal.set(delay_ms=500)
    before, began = resource.getrusage(resource.RUSAGE_THREAD), time.process_time()
    offload.add_kernel("multiply", EMPTY.encode())  # which launches once on each lane
    after = resource.getrusage(resource.RUSAGE_THREAD)
    assert 1 <= offload.counts()[-1] < 5
    assert time.process_time() - began < 0.2  # in all threads
    assert after.ru_nvcsw - before.ru_nvcsw < 100


@pytest.mark.slow
@pytest.mark.usefixtures("sanitizers")
def test_a_hung_launch_times_out_and_keeps_what_it_uses(metal: StandIn) -> None:
    offload = start(patience_seconds=0.05)
    metal.set(delay_ms=1500)
    with failure("it did not answer"):
        offload.add_kernel("multiply", EMPTY.encode())
    del offload
    assert metal.census().launches == 0
    deadline = time.monotonic() + 30
    while metal.census().launches == 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    time.sleep(0.1)  # for the waiting thread to drain its pool
    assert metal.census().buffers == 2
    metal.forget_leaks()
