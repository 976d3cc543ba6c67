import pytest

from tests.hub.mock import standing_in


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """So that no head is found in the real cache, or fetched from the real hub."""
    with standing_in(tmp_path, monkeypatch) as server:
        yield server
