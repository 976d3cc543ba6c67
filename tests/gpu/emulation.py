"""Builds the emulated driver and the kernels with g++, and puts them in the real ones' place."""

import ctypes
import os
import platform
import re
import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path

from ouzel.backends.cuda import compiling, driver
from ouzel.backends.cuda.modules import KERNELS

SOURCES = Path(__file__).with_name("emulator")
BUILT = Path(__file__).parents[2] / "build/emulator"  # kept, so that a build is done once
CONTEXT_BYTES = 1 << 20

_FLAGS = [
    "-std=c++20", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing",
    "-fno-math-errno", "-fno-gnu-unique", "-w",
    "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error",  # as a GPU would
    *(["-march=native", "-fcf-protection=none"] if platform.machine() == "x86_64" else []),
]  # fmt: skip


class Facts(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in [
            "capability", "version", "total_bytes", "mapped_bytes", "peak_bytes", "pinned_bytes",
            "launches", "graph_launches", "unpinned_copy_bytes",
        ]
    )  # fmt: skip


def emulate(monkeypatch):
    """Returns the driver's `Facts`."""
    library = _build(SOURCES / "driver.cpp")
    monkeypatch.setattr(driver, "DRIVER_LIBRARY", str(library))
    monkeypatch.setattr(driver, "has_extra", lambda: True)
    monkeypatch.setattr(driver, "_USUAL_CONTEXT_BYTES", CONTEXT_BYTES)
    monkeypatch.setattr(compiling, "images", lambda modules, *_: [*map(_image, modules)])
    facts = Facts.in_dll(ctypes.CDLL(library), "facts")
    facts.capability, facts.version, facts.total_bytes = 86, 12040, 1 << 30
    facts.peak_bytes = facts.mapped_bytes
    facts.launches = facts.graph_launches = facts.unpinned_copy_bytes = 0
    return facts


def _image(module):
    defines = [f"-D{name}={value}" for name, value in module.defines]
    flags = ["-fvisibility=hidden", *defines]
    return os.fsencode(_build(KERNELS / module.file, flags, module.generated))


def _with_headers(path):
    names = re.findall(r'#include "(.+)"', path.read_text())
    headers = (header for name in names if (header := path.with_name(name)).exists())
    return [path, *(each for header in headers for each in _with_headers(header))]


def _build(source, flags=(), generated=""):
    files = sorted({*SOURCES.iterdir(), *_with_headers(source)})
    key = sha256(repr((_FLAGS, flags, generated, [*map(Path.read_bytes, files)])).encode())
    library = BUILT / f"{key.hexdigest()[:24]}.so"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            Path(folder, "generated.cuh").write_text(generated)
            command = ["g++", *_FLAGS, *flags, "-I", SOURCES, "-I", folder, "-x", "c++", source]
            subprocess.run([*command, "-o", f"{folder}/built"], check=True)
            Path(folder, "built").replace(library)
    return library
