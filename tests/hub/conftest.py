import pytest

from tests.hub.mock import standing_in


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with standing_in(tmp_path, monkeypatch) as server:
        yield server
