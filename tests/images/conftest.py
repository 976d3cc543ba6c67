import os
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from ouzel.images import decoding
from ouzel.llm.encoder import Encoder
from tests.images import seeing


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return cache(lambda name: seeing.write_folder(tmp_path_factory.mktemp(name) / "tiny", name))


@pytest.fixture
def lavapipe(monkeypatch, tmp_path_factory):
    prefix = Path(os.environ.get("OUZEL_LAVAPIPE", "/nonexistent"))
    if not (drivers := sorted(prefix.glob("share/vulkan/icd.d/lvp_icd.*.json"))):
        pytest.skip("OUZEL_LAVAPIPE does not name a conda prefix with lavapipe")
    monkeypatch.setenv("VK_DRIVER_FILES", str(drivers[0]))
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
