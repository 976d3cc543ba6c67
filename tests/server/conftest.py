import pytest

from ouzel.server import relay
from tests.server.calling import Server, eventually
from tests.server.scripted import listening


@pytest.fixture(scope="session")
def _listening_server():
    server = Server()
    with listening(server) as server.port:
        yield server


@pytest.fixture
def server(_listening_server):
    """A scripted service behind HTTP. Whatever a test does, every job must be closed once."""
    _listening_server.reset()
    yield _listening_server
    eventually(lambda: all(job.closings == 1 for job in _listening_server.service.jobs))


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(relay, "ACCEPT_SECONDS", 0.02)
    monkeypatch.setattr(relay, "KEEP_ALIVE_SECONDS", 0.02)
