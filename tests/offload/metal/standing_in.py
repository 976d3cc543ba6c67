"""Builds the stand-in for Metal, and puts it in the real libraries' place."""

import ctypes
import gc
import sys
from functools import cache
from pathlib import Path

import pytest

from ouzel.backends.cpu import CpuBackend
from ouzel.backends.offload import gpu, verdicts
from ouzel.backends.offload.checking import GpuChecker
from tests.offload.metal import compiling

SOURCES = Path(__file__).with_name("stand_in")


class Census(ctypes.Structure):
    """Live objects and buffers, all launches so far, and those that read weights in place."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("objects", "buffers", "launches", "slab_launches")
    )


@cache
def library_path() -> str:
    defines = [f'-DPYTHON="{sys.executable}"', f'-DCOMPILER="{compiling.__file__}"']
    command = ["g++", "-std=c++20", "-shared", "-fPIC", *defines, str(SOURCES / "library.cpp")]
    sources = [*SOURCES.iterdir(), compiling.SHIM / "job.h"]
    return str(compiling.cached(command, sources, lambda path: compiling.run(*command, "-o", path)))


class StandInChecker(GpuChecker):
    """The check's child process imports this class, and so finds the stand-in too."""

    def __init__(self, api: str) -> None:
        gpu.METAL_LIBRARIES = [library_path()]
        super().__init__(api)


class StandIn:
    def __init__(self, monkeypatch: pytest.MonkeyPatch, folder: Path) -> None:
        self.library = ctypes.CDLL(library_path())
        self.library.take_census.restype = Census
        self._monkeypatch, self._faults = monkeypatch, folder / "faults"
        self._faults.touch()
        self.set(faults=self._faults)
        self._start = self.library.take_census()
        monkeypatch.setattr(gpu, "METAL_LIBRARIES", [library_path()])
        monkeypatch.setattr(verdicts, "GpuChecker", StandInChecker)
        for method in ("arrange", "close"):
            self._audit_after(method)

    def set(self, **settings: object) -> None:
        for name, value in settings.items():
            self._monkeypatch.setenv(f"STAND_IN_{name.upper()}", str(value))

    def census(self) -> Census:
        """Since the test began."""
        now = self.library.take_census()
        return Census(*(getattr(now, n) - getattr(self._start, n) for n, _ in Census._fields_))

    def take_faults(self) -> str:
        """The rules that were broken since the last call, here or in a child process."""
        faults = self._faults.read_text()
        self._faults.write_text("")
        return faults

    def forget_leaks(self) -> None:
        self._start = self.library.take_census()

    def require_clean(self) -> None:
        if self.census().objects:
            gc.collect()
        faults = self.take_faults()
        assert not faults, faults
        assert self.census().objects == 0, "objects have leaked"

    def _audit_after(self, name: str) -> None:
        """These decommit weights, which a later call might commit again before Metal is used."""
        method = getattr(CpuBackend, name)

        def audited(*args: object) -> None:
            method(*args)
            self.library.take_census()

        self._monkeypatch.setattr(CpuBackend, name, audited)
