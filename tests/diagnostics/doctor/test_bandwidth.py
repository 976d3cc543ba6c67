"""Measuring the drive of a folder."""

import errno
import os
import shutil
import subprocess
import sys
import zlib
from types import SimpleNamespace

import pytest

from ouzel import OuzelError
from ouzel.diagnostics import bandwidth

MIB = 1 << 20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about the file")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(bandwidth, "_CHUNK_BYTES", MIB // 4)


@pytest.fixture(params=["nameless", "named"])
def either_kind(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(os, "O_TMPFILE", 0, raising=False)  # so that opening with it fails


def folder_bandwidth(folder, seconds):
    with bandwidth.scratch_file(folder, seconds) as path:
        return bandwidth.disk_bandwidth([path], seconds)


def leave_free(monkeypatch, free_bytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))


@pytest.mark.usefixtures("either_kind")
def test_a_folder_that_is_not_there_yet_is_measured_by_its_parent_and_nothing_is_left(tmp_path):
    assert folder_bandwidth(tmp_path / "not/yet", 0.01) > 1e5
    assert list(tmp_path.iterdir()) == []


@on_linux
@pytest.mark.real_machine
def test_the_file_cannot_be_compressed_and_is_not_in_the_page_cache(tmp_path):
    from benchmarks.footprint import cached_bytes

    if subprocess.check_output(["stat", "-fc%T", tmp_path]).strip() == b"tmpfs":
        pytest.skip("the temporary folder is itself in memory")
    with bandwidth.scratch_file(tmp_path, 0) as path, path.open("rb") as file:
        assert cached_bytes(file.fileno()) == 0
        data = file.read()
    assert len(zlib.compress(data, 1)) >= len(data) == MIB


def test_the_file_takes_at_most_an_eighth_of_the_free_space(tmp_path, monkeypatch):
    leave_free(monkeypatch, 12 * MIB)
    with bandwidth.scratch_file(tmp_path, 60) as path:
        assert path.stat().st_size == 1.5 * MIB


def test_a_nearly_full_drive_is_not_written_to(tmp_path, monkeypatch):
    leave_free(monkeypatch, 7 * MIB)
    with pytest.raises(OuzelError, match=r"has 7 MiB free, too little .*; free 8 MiB$"):
        folder_bandwidth(tmp_path, 0.01)


@pytest.mark.usefixtures("either_kind")
def test_a_failed_write_is_one_line_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OuzelError, match=r"^cannot measure .*: No space left on device; choose"):
        folder_bandwidth(tmp_path, 0.01)
    assert list(tmp_path.iterdir()) == []
