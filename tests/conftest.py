import gc
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import ouzel
from ouzel import _native
from ouzel.backends.cuda import find_gpu
from ouzel.llm import loading, weightless
from ouzel.memory import limits
from ouzel.options import set_caller
from tests import tiny
from tests.driving import Driver
from tests.forking import TIMEOUT_SECONDS, ForkServer
from tests.gpu.emulation import emulate

pytest_plugins = ["tests.tokenizer.files"]

HAS_REAL_GPU = os.environ.get("OUZEL_TEST_GPU") == "real"
# Their slow tests are about results too, and not about the page cache.
_ABOUT_RESULTS = (
    "tests/backends/", "tests/engine/speculation/", "tests/formats/", "tests/gpu/", "tests/images/",
    "tests/models/", "tests/offload/", "tests/slow/test_converted.py",
)  # fmt: skip


def pytest_configure(config):
    """A shell has its background jobs ignore Ctrl-C, which several tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["OUZEL_GPUS"] = "cuda"  # tests/offload names the others
    if not HAS_REAL_GPU:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that the device `auto` is the CPU
    if workers := config.getoption("numprocesses", None):  # which inherit these variables
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # idle threads of both spin
            os.environ.setdefault(name, str(max(1, limits.usable_cpus() // workers)))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make a million objects and little garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # for the imports that tests do
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Loading collects garbage, which is slow if it must scan all that earlier tests imported."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that runs on every instruction set is quick only on the best."""
    best = _native.available_kernels()[0].name
    for item in items:
        params = getattr(getattr(item, "callspec", None), "params", {})
        if params.get("instruction_set", params.get("any_kernels", best)) != best:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session):
    """Workers take whole files in turn, so the longest go first, and all end at about one time."""
    if not hasattr(session.config, "workerinput"):
        return
    sizes = Counter(item.path for item in session.items)
    slow = {item.path for item in session.items if item.get_closest_marker("slow")}

    def rank(item):
        return item.path not in slow, item.path.parent.name != "slow", -sizes[item.path], item.path

    session.items.sort(key=rank)


@pytest.fixture(autouse=True)
def python_caller():
    """A command that runs in this process would have later errors name flags."""
    yield
    set_caller("python")


@pytest.fixture(autouse=True)
def frugal_machine(request):
    """In this process, a model has one thread by default, and files stay in the page cache.

    A second thread would spin on another worker's core. Reads of weights are still direct.
    """
    is_slow, is_real = map(request.node.get_closest_marker, ["slow", "real_machine"])
    with pytest.MonkeyPatch.context() as patch:  # the test's own would be undone too late
        if not is_real and not is_slow:
            patch.setattr(limits, "default_threads", lambda: 1)
        if not is_real and (not is_slow or request.node.nodeid.startswith(_ABOUT_RESULTS)):
            for name in {"fsync", "posix_fadvise"} & {*dir(os)}:
                patch.setattr(os, name, lambda descriptor, *_: os.fstat(descriptor))
        yield


@pytest.fixture(params=[kernels.name for kernels in _native.available_kernels()])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("OUZEL_KERNELS", request.param)


@pytest.fixture
def emulated_gpu(monkeypatch):
    """The facts of its driver."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulated GPU needs Linux and g++")
    return emulate(monkeypatch)


@pytest.fixture
def gpu(request):
    """The real one with OUZEL_TEST_GPU=real, and otherwise the emulated one."""
    if not HAS_REAL_GPU:
        request.getfixturevalue("emulated_gpu")
    return find_gpu()


@pytest.fixture(params=[*(kernels.name for kernels in _native.available_kernels()), "cuda"])
def any_kernels(request, monkeypatch):
    """`Driver` takes each instruction set in turn, and then the GPU."""
    if request.param == "cuda":
        monkeypatch.setattr(Driver, "gpu", request.getfixturevalue("gpu"))
    else:
        monkeypatch.setenv("OUZEL_KERNELS", request.param)


@pytest.fixture(scope="session")
def mixed_gguf(tmp_path_factory):
    """Weight types mixed by tensor and by layer, and more experts than the least budget holds."""
    path = tmp_path_factory.mktemp("mixed") / "tiny.gguf"
    return tiny.write_gguf(path, tiny.MIXED_TYPES, experts=24)


@pytest.fixture
def model(mixed_gguf):
    with ouzel.load(mixed_gguf) as loaded:
        yield loaded


@pytest.fixture
def smallest_budget(monkeypatch):
    """Hides the test process's own size from the plan, so a budget means the same each time."""
    for module in (loading, weightless):
        monkeypatch.setattr(module, "resident_bytes", lambda: 0)
        monkeypatch.setattr(module, "peak_resident_bytes", lambda: 0)

    def find(path, **options):
        with pytest.raises(ouzel.BudgetError) as refusal:
            ouzel.load(path, memory=1, **options)
        return refusal.value.smallest_bytes

    return find


@pytest.fixture(scope="session")
def command():
    """Runs `ouzel` in a process of its own."""

    def run(*arguments, stdin=b"", env=None):
        result = subprocess.run(
            [sys.executable, "-m", "ouzel", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=TIMEOUT_SECONDS,
        )
        return _decoded(result)

    return run


@pytest.fixture(scope="session")
def forked_command(command):
    """Like `command`, and quicker, for tests that are not about memory or imports."""
    if sys.platform != "linux":
        yield command
        return

    def run(*arguments, stdin=b"", env=None):
        if env or not server.has_our_variables():
            return command(*arguments, stdin=stdin, env=env)
        return _decoded(server.run([*map(str, arguments)], stdin))

    with closing(ForkServer()) as server:
        yield run


def _decoded(result):
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture(scope="session")
def peer():
    folder = Path(os.environ.get("OUZEL_PEER", "/nonexistent"))
    if not (folder / "granite-Q4_0.gguf").exists():
        pytest.skip("OUZEL_PEER does not name a folder that benchmarks/peer has filled")
    return folder
