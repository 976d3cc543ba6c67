"""What `ouzel doctor` says of a GPU that would help the CPU."""

import json
from dataclasses import asdict

import pytest

from ouzel.backends import vulkan
from ouzel.backends.cuda import driver
from ouzel.diagnostics.doctor import gpu as doctor
from ouzel.diagnostics.doctor.kernels import CheckResults
from tests.helping.scripting import CARD, UNIFIED


@pytest.fixture(autouse=True)
def no_listed_gpu(monkeypatch):
    monkeypatch.setattr(doctor, "_list_devices", list)


def examined():
    found = doctor.check_gpu()
    assert not found.is_broken
    return found, "\n".join(found.describe()), "\n".join(found.advise())


def test_a_good_gpu_is_examined_afresh_and_shown_with_its_races(scripted):
    found, text, advice = examined()
    assert (scripted.examinations, advice) == ([True], "")
    assert text.splitlines() == [
        "Vulkan: Scripted GPU, driver 1.2.3",
        "unified memory; has integer dot products",
        "comparison: the CPU's bits in all 2 checks",
        "race on 1 thread(s), in billions of multiplications a second:",
        "  products   CPU  50.0, with the GPU   200 (4.00x)",
        "  experts    CPU  50.0, with the GPU   100 (2.00x)",
        "  attention  CPU  50.0, with the GPU   200 (4.00x)",
        "  in all, 3.00 times as fast with the GPU",
        "--device auto lets Vulkan help with prompts, unless the budget is tight",
    ]
    keys = json.loads(json.dumps(asdict(found)))
    assert [keys[key] for key in ("is_used", "auto", "reason", "card")] == [
        True,
        "vulkan",
        None,
        None,
    ]
    assert keys["helpers"][0]["races"][1] == {"work": "experts", "cpu": 50e9, "with_gpu": 100e9}


def test_a_card_that_differs_has_its_cases_named(scripted):
    scripted.verdict.facts, scripted.verdict.failure = CARD, "its results differ"
    scripted.verdict.comparison["experts"] = False
    found, text, advice = examined()
    assert (found.is_used, found.auto) == (False, "cpu")
    assert "8 GiB of its own memory; no integer dot products" in text
    assert "differs from the CPU in 1 of 2 checks: experts\n" in text
    assert text.endswith("computes on the CPU, as the Scripted GPU failed its check")
    assert "report this block" in advice


@pytest.mark.parametrize(("comparison", "stage"), [({}, "comparison"), ({"a": True}, "race")])
def test_a_crash_is_shown_with_its_stage(scripted, comparison, stage):
    scripted.verdict.comparison, scripted.verdict.failure = comparison, "its driver hung"
    assert f"{stage}: not finished, as its driver hung" in examined()[1]


def test_a_slower_gpu_is_shown_with_its_speeds_and_needs_no_change(scripted):
    scripted.speedups = {"products": 0.5}
    found, text, advice = examined()
    assert "(0.50x)" in text
    assert (found.reason, advice) == ("the Scripted GPU would not make prompts faster", "")


@pytest.mark.parametrize("cause", ["software renderer", "no GPU for Vulkan", "OUZEL_GPUS"])
def test_no_time_is_spent_where_there_is_nothing_to_examine(scripted, monkeypatch, cause):
    if cause == "software renderer":
        scripted.verdict.facts = UNIFIED._replace(is_software=True)
    elif cause == "OUZEL_GPUS":
        monkeypatch.setenv("OUZEL_GPUS", "")
    else:
        monkeypatch.setattr(vulkan.VulkanDevice, "may_have_hardware", lambda _: False)
    found, _, advice = examined()
    assert (scripted.examinations, found.helpers, advice) == ([], [], "")
    assert cause in found.reason


def test_cuda_comes_first_and_is_missed_if_it_cannot_run(scripted, monkeypatch):
    monkeypatch.setenv("OUZEL_GPUS", "cuda,vulkan")
    monkeypatch.setattr(doctor, "_list_devices", lambda: ["RTX 4070"])
    monkeypatch.setattr(doctor.sys, "platform", "linux")
    monkeypatch.setattr(driver, "has_extra", lambda: False)
    found, _, advice = examined()
    assert (found.auto, found.reason) == ("vulkan", None)
    assert advice == f"The GPU does not decode, as {found.passed_over['cuda']}."

    card = dict.fromkeys(doctor.Card.__annotations__, 1e10) | {"name": "RTX 4070"}
    monkeypatch.setattr(doctor, "_measure_card", lambda: doctor.Card(**card))
    monkeypatch.setattr(doctor, "check_set", lambda _: CheckResults(9, []))
    found, text, advice = examined()
    assert (found.auto, advice) == ("cuda", "")
    assert text.endswith("takes Vulkan where cuda cannot run a model")
