"""NVRTC, NVIDIA's compiler as a library, from the wheel that the `cuda` extra installs."""

import sys
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer
from importlib import import_module
from pathlib import Path

from ouzel.backends.cuda.modules import KERNELS, Module
from ouzel.errors import OuzelError

# A compiler that fused operations by itself could give a row other bits in another kernel.
_OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")
_LIBRARY = "bin/nvrtc64_120_0.dll" if sys.platform == "win32" else "lib/libnvrtc.so.12"


class Nvrtc:
    """It is meant for a `Child`: its memory is freed only when the process ends."""

    def __init__(self) -> None:
        try:
            folder = Path(import_module("nvidia.cuda_nvrtc").__path__[0])
        except ImportError:
            raise OuzelError("NVRTC is not installed") from None
        for builtins in folder.glob("*/*nvrtc-builtins*"):  # NVRTC asks for these by name alone
            CDLL(str(builtins))
        self._library = CDLL(str(folder / _LIBRARY))
        self._library.nvrtcGetErrorString.restype = c_char_p

    def compile(self, module: Module, capability: int) -> bytes:
        """Return a cubin. A GPU that is newer than NVRTC gets PTX, which its driver finishes."""
        self._call("GetNumSupportedArchs", byref(count := c_int()))
        self._call("GetSupportedArchs", supported := (c_int * count.value)())
        known = max(arch for arch in supported if arch <= capability)
        target = f"sm_{known}" if known == capability else f"compute_{known}"
        options = [*_OPTIONS, f"-arch={target}", *(f"-D{k}={v}" for k, v in module.defines)]

        headers = {path.name: path.read_text("utf-8") for path in KERNELS.glob("*.cuh")}
        headers["generated.cuh"] = module.generated
        source = (KERNELS / module.file).read_bytes(), module.file.encode()
        includes = len(headers), _strings(*headers.values()), _strings(*headers)
        self._call("CreateProgram", byref(program := c_void_p()), *source, *includes)
        if self._library.nvrtcCompileProgram(program, len(options), _strings(*options)):
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise OuzelError(next((line for line in log.splitlines() if "error" in line), log))
        image = self._output(program, "CUBIN" if known == capability else "PTX")
        self._call("DestroyProgram", byref(program))
        return image

    def _output(self, program: c_void_p, kind: str) -> bytes:
        self._call(f"Get{kind}Size", program, byref(size := c_size_t()))
        self._call(f"Get{kind}", program, output := create_string_buffer(size.value))
        return output.raw

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[f"nvrtc{name}"](*arguments):
            raise OuzelError(f"nvrtc{name}: {self._library.nvrtcGetErrorString(status).decode()}")


def _strings(*texts: str) -> object:
    return (c_char_p * len(texts))(*map(str.encode, texts))
