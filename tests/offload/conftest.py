import pytest

from ouzel.backends.offload import device, gpu
from tests import tiny
from tests.conftest import HAS_REAL_GPU
from tests.offload.comparing import Helper, modes
from tests.offload.faulty import wrap_loader
from tests.offload.lavapipe import use_lavapipe


def use_test_gpu(patch, factory):
    if not HAS_REAL_GPU:
        use_lavapipe(patch, factory.mktemp("loader"))


@pytest.fixture(scope="session")
def helpers(tmp_path_factory):
    """Gives a mode's helper. A GPU without integer dot products takes floats in every mode."""
    made = {}

    def find(mode):
        if mode not in made:
            with pytest.MonkeyPatch.context() as patch:
                use_test_gpu(patch, tmp_path_factory)
                patch.setenv("OUZEL_GPU_WITHOUT", "integer-dot" * mode.startswith("floats"))
                made[mode] = Helper(is_unified=mode.endswith("in-place"))
        facts = made[mode].gpu.facts
        assert facts.is_software != HAS_REAL_GPU
        assert facts.has_integer_dot == mode.startswith("integers") or HAS_REAL_GPU
        return made[mode]

    yield find
    made.clear()


@pytest.fixture(params=modes("integers-in-place", slow=["floats-with-mirrors"]))
def helper(request, helpers):
    """On the real GPU with OUZEL_TEST_GPU=real, and otherwise on lavapipe."""
    return helpers(request.param)


@pytest.fixture(scope="session")
def shared_verdicts(tmp_path_factory):
    return tmp_path_factory.mktemp("verdicts")


@pytest.fixture
def vulkan_gpu(monkeypatch, tmp_path_factory, shared_verdicts):
    """The same GPU for `ouzel.load`, which is checked once. It takes work of any size."""
    use_test_gpu(monkeypatch, tmp_path_factory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_verdicts))
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "cpu")
    monkeypatch.setattr(device, "resident_bytes", lambda: 0)  # as `smallest_budget` does


@pytest.fixture
def faulty(monkeypatch, tmp_path_factory):
    """Lavapipe behind a loader that can pose and fail. There is no verdict on it yet."""
    folder = tmp_path_factory.mktemp("faulty")
    use_lavapipe(monkeypatch, folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    monkeypatch.setenv("OUZEL_GPUS", "vulkan")
    monkeypatch.setattr(device, "resident_bytes", lambda: 0)
    monkeypatch.setattr(gpu, "_PATIENCE_SECONDS", 600)  # it is slow in any pose
    return wrap_loader(monkeypatch, folder)


@pytest.fixture(scope="session")
def small_gguf(tmp_path_factory):
    path = tmp_path_factory.mktemp("offload") / "tiny.gguf"
    return tiny.write_gguf(path, ["Q4_0", "Q6_K"], layers=1, experts=4)
