from collections import Counter
from functools import cache

import pytest

from ouzel.images import decoding
from ouzel.llm.encoder import Encoder
from tests.images import seeing
from tests.offload.lavapipe import use_lavapipe


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return cache(lambda name: seeing.write_folder(tmp_path_factory.mktemp(name) / "tiny", name))


@pytest.fixture
def lavapipe(monkeypatch, tmp_path_factory):
    use_lavapipe(monkeypatch, tmp_path_factory.mktemp("loader"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "lavapipe"))


@pytest.fixture
def work(monkeypatch):
    """Counts the images that are decoded to be checked, decoded to be seen, and encoded."""
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given: (counts.update([name]), function(*given))[1]
        )

    count(decoding, "check")
    count(decoding, "views")
    count(Encoder, "encode")
    return counts
