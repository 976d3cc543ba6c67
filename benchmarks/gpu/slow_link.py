"""A slower PCIe link than this machine's, as a gaming card has."""

import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ouzel.backends.cuda import driver

_Made = TypeVar("_Made")


def build_driver(folder: Path, slowdown: float) -> str:
    """Build a driver library whose copies take `slowdown` times as long."""
    library, source = folder / f"slow-link-{slowdown:.3f}.so", Path(__file__).with_suffix(".cpp")
    real = ["-Wl,--no-as-needed", _driver_path()]
    command = ["c++", "-O2", "-shared", "-fPIC", f"-DSLOWDOWN={max(1, slowdown):f}", source, *real]
    subprocess.run([*command, "-o", library], check=True)
    return str(library.resolve())


def with_driver(library: str, make: Callable[..., _Made], *arguments: object) -> _Made:
    """For a `Child`: make its object, which will use this driver."""
    driver.DRIVER_LIBRARY = library
    return make(*arguments)


def _driver_path() -> str:
    loaded = driver.require_driver()
    words = Path("/proc/self/maps").read_text().split()
    del loaded
    return next(word for word in words if "/libcuda.so" in word)
