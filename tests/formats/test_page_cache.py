"""macOS's way to drop a file from the page cache, on Linux's calls of the same names."""

import mmap
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from ouzel.formats import LocalFile, drop_from_page_cache, page_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MS_INVALIDATE, F_NOCACHE = 2, 48  # in macOS's headers


def mappings_of(path):
    """The length, permissions and offset of each."""
    lines = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    ours = [(*line[0].split("-"), *line[1:3]) for line in lines if line[-1] == str(path)]
    return [(int(end, 16) - int(start, 16), mode, int(at, 16)) for start, end, mode, at in ours]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(page_cache, "sys", SimpleNamespace(platform="darwin"))
    return tmp_path / "file"


@pytest.fixture
def syncs(path, monkeypatch):
    """Each msync's length, flags and result, and the file's mappings at that moment."""

    def record(result, _function, arguments):
        calls.append((*arguments[1:], result, mappings_of(path)))

    calls, library = [], page_cache._system_library.__wrapped__()
    library.msync.errcheck = record
    monkeypatch.setattr(page_cache, "_system_library", lambda: library)
    return calls


@pytest.mark.parametrize("nbytes", [1, (5 << 30) + 33])
def test_a_mac_invalidates_a_shared_mapping_of_the_whole_file_and_leaves_none(path, syncs, nbytes):
    with path.open("w+b") as file:
        file.truncate(nbytes)
        drop_from_page_cache(file.fileno())
    mapped = nbytes + -nbytes % mmap.PAGESIZE
    assert syncs == [(nbytes, MS_INVALIDATE, 0, [(mapped, "---s", 0)])]
    assert mappings_of(path) == []


def test_a_mac_has_nothing_to_drop_of_an_empty_file(path, syncs):
    with path.open("w+b") as file:
        drop_from_page_cache(file.fileno())
    assert syncs == []


def test_a_mac_reads_headers_past_the_cache(path, monkeypatch):
    import fcntl

    calls = []
    monkeypatch.setattr(fcntl, "F_NOCACHE", F_NOCACHE, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, *request: calls.append(request))
    path.write_bytes(b"header")
    assert LocalFile(path).read(1, 3) == b"ead"
    assert calls == [(F_NOCACHE, 1)]
