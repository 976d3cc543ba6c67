import pytest

from ouzel.memory import inventory
from tests.backends.bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 4096)  # so that small matrices have many tiles
    return Bench(tmp_path)
