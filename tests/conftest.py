import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ouzel
from ouzel import _native
from ouzel.engine import opening
from ouzel.formats import WEIGHT_TYPES
from tests import tiny


def pytest_configure():
    """A shell has its background jobs ignore Ctrl-C, which several tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that runs on every instruction set is quick only on the best."""
    best = _native.available_kernels()[0].name
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {}).get("instruction_set", best)
        if chosen != best:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def small_collections():
    """Loading collects garbage, which is slow if it must scan all that earlier tests imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(params=[kernels.name for kernels in _native.available_kernels()])
def instruction_set(request, monkeypatch):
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
    monkeypatch.setattr(opening, "resident_bytes", lambda: 0)
    monkeypatch.setattr(opening, "peak_resident_bytes", lambda: 0)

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
