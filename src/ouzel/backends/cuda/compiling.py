"""Compiled modules, from the cache or from NVRTC."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ouzel.atomic import replacing
from ouzel.backends.cuda.device import INSTALLING, NoGpuError
from ouzel.backends.cuda.modules import KERNELS, Module

_FORMAT = b"ouzel-kernels 1\n"  # and then the digest of the rest, which is a cubin or PTX
_DIGEST_BYTES = sha256().digest_size


def images(modules: Sequence[Module], capability: int, driver_version: int) -> list[bytes]:
    """A cache that cannot be written, or is damaged, only costs time."""
    sources = b"".join(path.read_bytes() for path in sorted(KERNELS.glob("*.cu*")))
    common = sha256(sources).hexdigest(), capability, driver_version
    names = {m: sha256(repr((*common, *m)).encode()).hexdigest()[:32] for m in modules}
    found = {module: image for module in modules if (image := _read(names[module]))}
    if missing := [module for module in modules if module not in found]:
        logging.getLogger("ouzel").info("compiling kernels for this GPU, once")
        for module, image in zip(missing, compile_modules(missing, capability), strict=True):
            found[module] = image
            with suppress(OSError, RuntimeError):
                _write(names[module], image)
    return [found[module] for module in modules]


def compile_modules(modules: Sequence[Module], capability: int) -> list[bytes]:
    """In a process of their own, as CuPy and NVRTC would stay in this one's memory."""
    jobs = [(module.file, module.defines, module.codebook_header()) for module in modules]
    command = [sys.executable, "-P", str(Path(__file__).with_name("nvrtc.py"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    request = pickle.dumps((str(KERNELS), capability, jobs))
    result = subprocess.run(command, input=request, capture_output=True, env=environment)
    if result.returncode:
        lines = result.stderr.decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"status {result.returncode}"
        raise NoGpuError(f"the kernels do not compile ({cause}); run {INSTALLING}")
    compiled: list[bytes] = pickle.loads(result.stdout)
    return compiled


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base, "ouzel", "kernels")


def _read(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # which is raised where there is no home
        contents = (cache_folder() / name).read_bytes()
        image = contents[len(_FORMAT) + _DIGEST_BYTES :]
        if contents == _FORMAT + sha256(image).digest() + image:
            return image
    return None


def _write(name: str, image: bytes) -> None:
    (folder := cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(folder / name) as temporary:
        temporary.write_bytes(_FORMAT + sha256(image).digest() + image)
