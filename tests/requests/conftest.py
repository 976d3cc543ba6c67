from contextlib import ExitStack

import pytest

from tests.requests.fronts import Fronts, write_model
from tests.server.conftest import serve

__all__ = ["serve"]  # a fixture


@pytest.fixture
def open_fronts(serve, monkeypatch, tmp_path):
    with ExitStack() as stack:

        def start(template, specials):
            path = write_model(tmp_path / "tiny.gguf", template, specials)
            fronts = Fronts(path, serve, monkeypatch)
            stack.enter_context(fronts.model)
            return fronts

        yield start
