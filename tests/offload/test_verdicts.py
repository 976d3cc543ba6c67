"""The check of a GPU in a child process, and what is kept of it."""

import platform
import signal
import tempfile
from pathlib import Path

import pytest

import ouzel
from ouzel.backends.device import NoGpuError
from ouzel.backends.offload import verdicts
from ouzel.backends.offload.checking import Lap
from ouzel.backends.offload.gpu import Facts, Gpu
from ouzel.backends.offload.verdicts import Verdict
from tests.offload.faulty import OUT_OF_DEVICE_MEMORY, UNKNOWN_ERROR, Fault
from tests.offload.loads import approve

DEBIANS_LAVAPIPE = Path(f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json")
FACTS = Facts("Card", "driver 1", False, False, True, 8 << 30)
AFTER_OPENING = 100  # calls


def examine(**options):
    return verdicts.examine("vulkan", None, takes_software=True, **options)


def kept_files():
    return [*verdicts.device_cache_folder().glob("gpus/*")]


def test_a_gpu_is_compared_once(faulty):
    verdict, launches = examine(), faulty.child_launches
    assert (verdict.failure, verdict.races) == (None, {})
    assert launches > len(verdict.comparison) == sum(verdict.comparison.values()) > 30
    assert examine() == verdict
    assert (faulty.child_launches, faulty.launches, faulty.misuses) == (launches, 0, 0)


@pytest.mark.slow
def test_another_driver_a_damaged_verdict_and_a_fresh_look_each_bring_a_new_check(faulty):
    """Each check crashes at once, which shows that it ran."""
    path = approve()
    faulty.fail(Fault.SIGNAL, AFTER_OPENING, signal.SIGSEGV, in_child=True)
    assert examine().failure is None
    faulty.driver_version, faulty.countdown = 2, AFTER_OPENING
    assert "crashed" in examine().failure
    faulty.driver_version, faulty.countdown = 0, AFTER_OPENING
    assert examine().failure is None
    assert "crashed" in examine(is_afresh=True).failure
    path.write_bytes(approve().read_bytes()[:-1])
    faulty.countdown = AFTER_OPENING
    assert "crashed" in examine().failure


def test_a_verdict_is_for_one_api_gpu_and_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    verdicts.record_difference("vulkan", FACTS, "it differs")
    assert verdicts._read("vulkan", FACTS).failure == "it differs"
    assert verdicts._read("metal", FACTS) is None
    for change in [{"name": "Other"}, {"driver": "driver 2"}, {"has_integer_dot": False}]:
        assert verdicts._read("vulkan", FACTS._replace(**change)) is None
    monkeypatch.setattr(verdicts.native, "source_digest", lambda: "of other kernels")
    assert verdicts._read("vulkan", FACTS) is None


def test_no_damaged_byte_turns_a_failure_into_a_pass(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    races = {2: [Lap("experts", 1, 2)]}
    verdicts._write("vulkan", Verdict(FACTS, "it differs", {"attention": False}, races))
    (path,) = kept_files()
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        for rest in (b"", *(bytes([byte ^ bit]) + whole[at + 1 :] for bit in (1, 128))):
            path.write_bytes(whole[:at] + rest)
            verdict = verdicts._read("vulkan", FACTS)
            assert verdict is None or verdict.failure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "code", "failure"),
    [
        (Fault.SIGNAL, signal.SIGSEGV, "its driver crashed, with status -11"),
        (Fault.FREEZE, 0, "its driver hung"),
        (Fault.HANG, 0, "it did not answer"),
        (Fault.LOSS, 0, "its driver lost it"),
        (Fault.ERROR, UNKNOWN_ERROR, "its driver gave error -13"),
        (Fault.DROP, 0, "it dropped some of its work"),
        (Fault.CORRUPTION, 0, r"its results differ from the CPU's in \d+ of \d+ checks"),
    ],
)
def test_a_gpu_that_fails_its_check_is_refused_in_one_line_from_then_on(
    faulty, small_gguf, monkeypatch, fault, code, failure
):
    if fault == Fault.FREEZE:
        monkeypatch.setattr(verdicts, "CHECKING_SECONDS", 0.2)
    meets_every_call = fault in (Fault.SIGNAL, Fault.FREEZE, Fault.ERROR)
    faulty.fail(fault, AFTER_OPENING if meets_every_call else 10, code, in_child=True)
    line = f'^the llvmpipe .* failed its check: {failure}; .* again, or use device="cpu"$'
    for _ in range(2):
        with pytest.raises(ouzel.OuzelError, match=line):
            ouzel.load(small_gguf, device="vulkan")
        faulty.fail(Fault.NONE)
    assert faulty.launches == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "code", "cause"),
    [
        (Fault.SIGNAL, signal.SIGINT, "stopped"),  # a terminal sends Ctrl-C to the child too
        (Fault.SIGNAL, signal.SIGKILL, "stopped"),
        (Fault.ERROR, OUT_OF_DEVICE_MEMORY, "out of memory"),
    ],
)
def test_a_check_that_was_cut_short_by_chance_is_not_held_against_the_gpu(
    faulty, fault, code, cause
):
    faulty.fail(fault, AFTER_OPENING, code, in_child=True)
    with pytest.raises(NoGpuError, match=cause):
        examine()
    assert kept_files() == []


@pytest.mark.slow
def test_a_check_that_cannot_write_its_samples_only_leaves_the_gpu_out(faulty, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    with pytest.raises(NoGpuError, match=r"cannot be checked: .*No such file"):
        examine()
    assert kept_files() == []


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [(Fault.SIGNAL, "crashed"), (Fault.FREEZE, "hung")])
def test_a_driver_that_fails_as_it_opens(faulty, monkeypatch, fault, cause):
    if fault == Fault.FREEZE:
        monkeypatch.setattr(verdicts, "OPENING_SECONDS", 1)
    faulty.fail(fault, 0, signal.SIGSEGV, in_child=True)
    with pytest.raises(NoGpuError, match=f"cannot be opened through Vulkan: its driver {cause}"):
        examine()


@pytest.mark.slow
def test_auto_does_not_wait_again_for_a_driver_that_hung_as_it_opened(faulty, monkeypatch):
    faulty.pose_as_card()
    approve()
    with monkeypatch.context() as patch:
        patch.setattr(verdicts, "OPENING_SECONDS", 1)
        faulty.fail(Fault.FREEZE, 0, 0, in_child=True)
        with pytest.raises(NoGpuError, match=r"hung$"):
            verdicts.examine("vulkan", None, takes_software=False)
    faulty.fail(Fault.NONE)
    with pytest.raises(NoGpuError, match="hung lately"):
        verdicts.examine("vulkan", None, takes_software=False)
    assert examine().failure is None  # as when it is named
    assert verdicts.examine("vulkan", None, takes_software=False).failure is None


def test_a_fresh_check_cannot_undo_a_difference_in_use(faulty):
    verdicts.record_difference("vulkan", Gpu("vulkan").facts, "it differs")
    assert examine(is_afresh=True).failure == examine().failure == "it differs"


@pytest.mark.slow
def test_a_verdict_that_cannot_be_kept_still_counts(faulty, small_gguf, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(small_gguf))
    ouzel.load(small_gguf, device="vulkan").close()


@pytest.mark.slow
def test_lavapipe_22_is_rejected_for_its_unfused_arithmetic(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_DRIVER_FILES", str(DEBIANS_LAVAPIPE))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if not DEBIANS_LAVAPIPE.exists() or "Mesa 22." not in (verdict := examine()).facts.driver:
        pytest.skip("needs Debian 12's mesa-vulkan-drivers")
    assert verdict.failure.startswith("its results differ from the CPU's")
    assert not verdict.comparison["product Q4_K"]
    assert not verdict.comparison["attention"]
