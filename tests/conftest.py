import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ouzel
from ouzel import _native
from ouzel.backends.cuda import find_gpu
from ouzel.formats import WEIGHT_TYPES
from ouzel.llm import loading, weightless
from ouzel.options import set_caller
from tests import tiny
from tests.driving import Driver
from tests.gpu.emulation import emulate

pytest_plugins = ["tests.tokenizer.files"]

HAS_REAL_GPU = os.environ.get("OUZEL_TEST_GPU") == "real"


def pytest_configure():
    """A shell has its background jobs ignore Ctrl-C, which several tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not HAS_REAL_GPU:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that the device `auto` is the CPU


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that runs on every instruction set is quick only on the best."""
    best = _native.available_kernels()[0].name
    for item in items:
        params = getattr(getattr(item, "callspec", None), "params", {})
        if params.get("instruction_set", params.get("any_kernels", best)) != best:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def python_caller():
    """A command that runs in this process would have later errors name flags."""
    yield
    set_caller("python")


@pytest.fixture(autouse=True)
def small_collections():
    """Loading collects garbage, which is slow if it must scan all that earlier tests imported."""
    gc.freeze()
    yield
    gc.unfreeze()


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
    return tiny.write_gguf(path, list(WEIGHT_TYPES), experts=24)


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
            timeout=120,
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def peer():
    folder = Path(os.environ.get("OUZEL_PEER", "/nonexistent"))
    if not (folder / "granite-Q4_0.gguf").exists():
        pytest.skip("OUZEL_PEER does not name a folder that benchmarks/peer has filled")
    return folder
