"""A GPU that fails in a step is left out with one line, and no answer changes."""

import os
import random
import re
import signal
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import count

import pytest

import ouzel
from ouzel import _native as native
from ouzel.backends.device import HostResources
from ouzel.backends.offload import OffloadBackend, backend
from ouzel.backends.offload.gpu import Gpu
from ouzel.errors import AbortedError
from ouzel.formats import open_checkpoint
from ouzel.llm.request import Request
from ouzel.models import record_model
from tests import driving
from tests.driving import Driver, assert_same_bits
from tests.families import FAMILIES, ONE_OF_EACH_KIND, TOKENS, case, folders
from tests.offload.comparing import run_steps
from tests.offload.faulty import OUT_OF_DEVICE_MEMORY, OUT_OF_HOST_MEMORY, UNKNOWN_ERROR, Fault
from tests.offload.loads import IDS, SHORT, approve, counts_of, is_helped
from tests.offload.programs import Programs, seeds

REASONS = {
    Fault.ERROR: "its driver (ran out of memory|gave error -13)",
    Fault.LOSS: "its driver lost it",
    Fault.HANG: "it did not answer",
    Fault.DROP: "it dropped some of its work",
    Fault.CORRUPTION: "its result for .* differs from the CPU's",
}
STEPS = [[27], [3, 2]]

every_fault = pytest.mark.parametrize("fault", REASONS, ids=lambda fault: fault.name)


@pytest.fixture(autouse=True)
def all_work_on_the_gpu(monkeypatch):
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "cpu")
    monkeypatch.setattr(backend, "LEAST_LANE_BYTES", 1 << 20)


@contextmanager
def helped_driver(program, **options):
    def make_backend(program, inventory, threads):
        return OffloadBackend(program, inventory, HostResources(threads), Gpu("vulkan"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driving, "CpuBackend", make_backend)
        driver = Driver(program, threads=1, **options)
    with closing(driver.backend):
        yield driver


def survive(faulty, caplog, program, fault, after, steps=STEPS, code=UNKNOWN_ERROR, **options):
    """Says whether the fault came before the steps ended."""
    caplog.clear()
    expected = run_steps(Driver(program, threads=1), steps, TOKENS)
    with helped_driver(program, **options) as driver:
        faulty.fail(fault, after, code)
        for ours, theirs in zip(run_steps(driver, steps, TOKENS), expected, strict=True):
            assert_same_bits(ours, theirs)
        has_failed, faulty.fault = faulty.strikes > 0, Fault.NONE
        assert driver.backend.name.endswith("+vulkan") != has_failed
        if has_failed and fault != Fault.HANG:  # after which nothing can be freed
            faulty.assert_all_is_freed()
    assert len(caplog.records) == has_failed
    for line in caplog.messages:
        assert re.fullmatch(f"computing on the CPU from here on, as the .+: {REASONS[fault]}", line)
    assert faulty.misuses == 0
    return has_failed


@every_fault
@seeds(quick=1, total=6)
def test_a_fault_at_a_random_moment(faulty, small_gguf, caplog, fault, seed):
    chance = random.Random(f"{fault} {seed}")
    if chance.random() < 0.5:
        faulty.pose_as_card()
    pools = chance.choice([{}, {"tiles": 0, "slots": 1}, {"tiles": 2, "slots": 2}])
    after = chance.randrange(120 if fault == Fault.ERROR else 20)
    code = chance.choice([OUT_OF_HOST_MEMORY, OUT_OF_DEVICE_MEMORY, UNKNOWN_ERROR])
    program = record_model(open_checkpoint(small_gguf)).program
    assert survive(faulty, caplog, program, fault, after, code=code, **pools)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ONE_OF_EACH_KIND, "deepseek_v3", "nemotron_h"])
def test_a_step_that_runs_again_finds_its_windows_and_states_as_they_were(
    faulty, caplog, tmp_path, name
):
    """The last launch of a later step fails, when the most has been written."""
    program = record_model(
        open_checkpoint(folders.write_published(tmp_path, FAMILIES[name]))
    ).program
    steps = [[45], [70, 3], [1]]
    with helped_driver(program) as driver:
        before = faulty.launches
        [*run_steps(driver, steps[:2], TOKENS)]
    assert survive(faulty, caplog, program, Fault.DROP, faulty.launches - before - 1, steps)


@pytest.mark.parametrize("kind", ["product", "experts", "attention", "latent attention"])
def test_each_kind_of_op_notices_a_wrong_last_bit(faulty, caplog, tmp_path, kind):
    make = Programs(tmp_path)
    x, stack = make.normal(256, 64), make.stack("Q4_0", 2, 64, 64)
    program = {
        "product": lambda: make.product(x, stack[0]),
        "experts": lambda: make.experts(x, make.normal(256, 2), 1, stack, stack, stack),
        "attention": lambda: make.attention(x, x, x, 64, 0.01),
        "latent attention": lambda: make.latent_attention(x, x, value_size=64, scale=0.01),
    }[kind]()
    assert survive(faulty, caplog, program, Fault.CORRUPTION, 0)


@pytest.mark.slow
@pytest.mark.parametrize("is_card", [False, True])
def test_an_error_from_each_call_of_a_step(faulty, caplog, tmp_path, is_card):
    if is_card:
        faulty.pose_as_card()
    make = Programs(tmp_path)
    x, stack = make.normal(256, 32), make.stack("Q4_0", 2, 32, 32)
    program = make.experts(x, make.normal(256, 2), 2, stack, stack, stack)
    calls = next(n for n in count() if not survive(faulty, caplog, program, Fault.ERROR, n, [[2]]))
    assert calls >= 24


@pytest.mark.slow
def test_an_error_from_each_call_of_opening_leaks_nothing(faulty):
    faulty.pose_as_card()
    facts = Gpu("vulkan").facts
    for after in count():
        faulty.fail(Fault.ERROR, after, OUT_OF_HOST_MEMORY)
        with suppress(native.OffloadFailure):
            assert Gpu("vulkan").facts == facts
            faulty.fail(Fault.ERROR, after, OUT_OF_HOST_MEMORY)
            Gpu("vulkan").start(["attend"], 1 << 16)
            assert not faulty.strikes
            break
        faulty.assert_all_is_freed()
    assert after >= 40


@pytest.fixture(scope="module")
def expected(small_gguf):
    with ouzel.load(small_gguf, device="cpu", threads=1) as model:
        return model.generate(IDS, **SHORT)


@pytest.mark.parametrize(
    "fault", [case(fault, fault.name, fault == Fault.CORRUPTION) for fault in REASONS]
)
def test_a_loaded_model_goes_on_and_only_a_difference_is_remembered(
    faulty, small_gguf, expected, caplog, fault
):
    approve()
    with ouzel.load(small_gguf, device="vulkan") as model:
        assert is_helped(model.generate(IDS[::-1][:5], **SHORT))
        faulty.fail(fault, after=3)
        assert model.generate(IDS, **SHORT).logprobs == expected.logprobs
        later = model.generate(IDS, **SHORT)
    assert (later.logprobs, later.stats.backend) == (expected.logprobs, expected.stats.backend)
    assert [record.levelname for record in caplog.records] == ["WARNING"]

    faulty.fail(Fault.NONE)
    if fault == Fault.CORRUPTION:
        with pytest.raises(ouzel.OuzelError, match=r"failed its check: its result .* differs"):
            ouzel.load(small_gguf, device="vulkan")
    else:
        ouzel.load(small_gguf, device="vulkan").close()


@contextmanager
def during_a_launch(faulty, action):
    """The launch ends a while after the action, so a step that did not wait would free too soon."""

    def act():
        while not faulty.strikes:
            time.sleep(0.01)
        action()
        time.sleep(0.3)
        faulty.fault = Fault.NONE

    faulty.fail(Fault.STALL, after=7)
    (thread := threading.Thread(target=act, daemon=True)).start()
    yield
    assert faulty.fault == Fault.NONE
    thread.join()


def interrupt(model, faulty):
    with (
        during_a_launch(faulty, lambda: os.kill(os.getpid(), signal.SIGINT)),
        pytest.raises(KeyboardInterrupt),
    ):
        model.generate(IDS, **SHORT)


def abort(model, faulty):
    generation = model.submit(model.prepare(Request.from_keywords(IDS, SHORT)))
    with during_a_launch(faulty, lambda: model.abort(generation)):
        model.step()
    model.step()
    assert isinstance(generation.output.pieces[-1], AbortedError)


@pytest.mark.parametrize("stop", [case(interrupt, "ctrl-c", True), case(abort, "abort")])
def test_a_step_that_is_stopped_leaves_the_model_and_the_gpu_usable(
    faulty, small_gguf, expected, caplog, stop
):
    approve()
    with ouzel.load(small_gguf, device="vulkan") as model:
        before = faulty.launches
        stop(model, faulty)
        stopped_launches, tasks = faulty.launches - before, counts_of(model).gpu_tasks
        answer = model.generate(IDS, **SHORT | {"max_tokens": 1})
        assert counts_of(model).gpu_tasks > tasks
        assert faulty.launches - before > 2 * stopped_launches
    assert answer.logprobs == expected.logprobs[:1]
    assert is_helped(answer)
    assert caplog.messages == []
    faulty.assert_all_is_freed()
