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
    "-std=c++20", "-fPIC", "-fno-strict-aliasing", "-fno-math-errno", "-fno-gnu-unique", "-w",
    *(["-march=native", "-fcf-protection=none"] if platform.machine() == "x86_64" else []),
]  # fmt: skip
_KERNEL_FLAGS = [
    "-O1", "-ffp-contract=off", "-fvisibility=hidden", "-fno-exceptions",
    "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error",  # as a GPU would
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
    library = _build(SOURCES / "driver.cpp", ["-O1", "-shared"])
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
    fibres = _build(SOURCES / "fibres.cpp", ["-O3", "-shared"])
    standard = _build(SOURCES / "standard.h", _KERNEL_FLAGS, suffix=".gch").with_suffix("")
    # With -D, the macros would come before the precompiled header, and spoil it.
    defines = "".join(f"#define {name} {value}\n" for name, value in module.defines)
    headers = {"defines.h": defines, "generated.cuh": module.generated}
    flags = [*_KERNEL_FLAGS, "-include", standard, "-include", "defines.h", "-shared"]
    flags += ["-Wl,--no-as-needed", fibres]
    return os.fsencode(_build(KERNELS / module.file, flags, headers.items()))


def _with_headers(path):
    names = re.findall(r'#include "(.+)"', path.read_text())
    headers = (header for name in names if (header := path.with_name(name)).exists())
    return [path, *(each for header in headers for each in _with_headers(header))]


def _build(source, flags, headers=(), suffix=".so"):
    files = sorted({*SOURCES.iterdir(), *_with_headers(source)})
    key = sha256(repr((_FLAGS, flags, [*headers], [*map(Path.read_bytes, files)])).encode())
    library = BUILT / f"{key.hexdigest()[:24]}{suffix}"
    if not library.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            for name, text in headers:
                Path(folder, name).write_text(text)
            language = "c++-header" if suffix == ".gch" else "c++"
            command = ["g++", *_FLAGS, *flags, "-I", SOURCES, "-I", folder, "-x", language, source]
            subprocess.run([*command, "-o", f"{folder}/built"], check=True)
            Path(folder, "built").replace(library)
    return library
