import pytest

from ouzel.kernels import find_kernels
from tests import tiny
from tests.batch.conftest import job, thin_gguf  # noqa: F401
from tests.helping.scripting import ScriptedGpu


@pytest.fixture(autouse=True)
def only_vulkan(monkeypatch):
    if not find_kernels().has_fma:
        pytest.skip("no GPU helps a CPU without a fused multiply-add")
    monkeypatch.setenv("OUZEL_GPUS", "vulkan")


@pytest.fixture
def scripted(monkeypatch):
    return ScriptedGpu(monkeypatch.setattr)


@pytest.fixture(scope="session")
def path(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("helped") / "tiny.gguf", ["Q4_0"], layers=1)
