"""Compiled modules, from the cache or from NVRTC."""

import logging
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ouzel.atomic import replacing
from ouzel.backends.cuda.driver import INSTALLING
from ouzel.backends.cuda.modules import KERNELS, Module
from ouzel.backends.cuda.nvrtc import Nvrtc
from ouzel.backends.device import NoGpuError, device_cache_folder
from ouzel.child import Child, ChildEndedError
from ouzel.errors import OuzelError, one_line

_FORMAT = b"ouzel-kernels 1\n"  # and then the digest of the rest, which is a cubin or PTX
_DIGEST_BYTES = sha256().digest_size


def images(modules: Sequence[Module], capability: int, driver_version: int) -> list[bytes]:
    """Each module's cubin or PTX. A cache that is damaged or cannot be written only costs time."""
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
    """Compile in a child process, since NVRTC would stay in this one's memory."""
    try:
        with Child(Nvrtc, stderr=subprocess.DEVNULL) as nvrtc:
            return [nvrtc.call(Nvrtc.compile, module, capability) for module in modules]
    except (OuzelError, OSError) as error:
        cause = f"status {error.status}" if isinstance(error, ChildEndedError) else one_line(error)
        raise NoGpuError(f"the kernels do not compile ({cause}); run {INSTALLING}") from None


def kernels_folder() -> Path:
    return device_cache_folder() / "kernels"


def _read(name: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # the latter where there is no home
        contents = (kernels_folder() / name).read_bytes()
        image = contents[len(_FORMAT) + _DIGEST_BYTES :]
        if contents == _FORMAT + sha256(image).digest() + image:
            return image
    return None


def _write(name: str, image: bytes) -> None:
    (folder := kernels_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(folder / name) as temporary:
        temporary.write_bytes(_FORMAT + sha256(image).digest() + image)
