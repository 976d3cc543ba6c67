import shutil
import threading
from contextlib import ExitStack, closing

import pytest

from ouzel.backends.cpu import CpuBackend
from ouzel.llm.config import EngineConfig
from ouzel.server import relay
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.model_manager import ModelManager
from tests import tiny
from tests.server.calling import Server, eventually
from tests.server.scripted import listening


@pytest.fixture(scope="session")
def _listening_server():
    server = Server()
    with listening(server) as server.port:
        yield server


@pytest.fixture
def server(_listening_server):
    """A scripted engine behind HTTP. Whatever a test does, every stream must be closed once."""
    _listening_server.reset()
    yield _listening_server
    eventually(lambda: all(one.closings == 1 for one in _listening_server.service.streams))


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(relay, "ACCEPT_SECONDS", 0.02)
    monkeypatch.setattr(relay, "KEEP_ALIVE_SECONDS", 0.02)


@pytest.fixture
def serve():
    """Starts the real engine behind HTTP, in this process."""
    with ExitStack() as stack:

        def start(*paths, memory=None, context=None, kv_type=None, idle_seconds=None, **routes):
            options = {"memory": memory, "context": context, "kv_type": kv_type}
            settings = EngineConfig.from_options(options)
            engine = AsyncEngine(ModelManager(list(map(str, paths)), settings), idle_seconds)
            server = Server()
            server.reset(engine, **routes)
            server.port = stack.enter_context(listening(server))
            stack.enter_context(closing(engine))
            return server

        yield start


@pytest.fixture
def pair(mixed_gguf, tmp_path):
    """Two models that answer differently."""
    other = tiny.write_gguf(tmp_path / "two.gguf", ["Q8_0"], layers=1)
    return shutil.copy(mixed_gguf, tmp_path / "one.gguf"), other


@pytest.fixture
def gate(monkeypatch):
    """While it is shut, a step that passes position 1,024 lasts, as if it were very long."""
    gate, run = threading.Event(), CpuBackend.run
    gate.is_holding = False

    def slow(backend, spans, logits, progress, picks):
        try:
            while any(span.position >= 1024 for span in spans) and not gate.wait(0.01):
                gate.is_holding = True
                progress(0.5)
        finally:
            gate.is_holding = False
        run(backend, spans, logits, progress, picks)

    monkeypatch.setattr(CpuBackend, "run", slow)
    return gate
