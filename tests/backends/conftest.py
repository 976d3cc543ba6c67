import pytest

from ouzel.memory import inventory
from tests.backends.bench import Bench
from tests.in_memory import in_memory_if_repeated


@pytest.fixture
def bench(request, tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 4096)  # so that small matrices have many tiles
    for name in {"instruction_set", "any_kernels"} & {*request.fixturenames}:
        request.getfixturevalue(name)  # which chooses the kernels
    with in_memory_if_repeated(tmp_path) as folder:
        yield Bench(folder)
