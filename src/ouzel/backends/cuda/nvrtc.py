"""A script that compiles modules with CuPy's NVRTC. `compiling.py` talks to it in pickles."""

import pickle
import sys
from pathlib import Path

# A compiler that fused operations by itself could give a row other bits in another kernel.
_OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")


def compile_module(
    folder: Path, capability: int, file: str, defines: tuple[tuple[str, str], ...], codebook: str
) -> bytes:
    """A GPU that is newer than NVRTC gets PTX, which its driver finishes."""
    from cupy_backends.cuda.libs import nvrtc

    headers = {path.name.encode(): path.read_bytes() for path in folder.glob("*.cuh")}
    headers[b"codebook.cuh"] = codebook.encode()
    known = max(arch for arch in nvrtc.getSupportedArchs() if arch <= capability)
    target = f"sm_{known}" if known == capability else f"compute_{known}"
    options = [*_OPTIONS, f"-arch={target}", *(f"-D{name}={value}" for name, value in defines)]
    source = (folder / file).read_text()
    program = nvrtc.createProgram(source, file, list(headers.values()), list(headers))
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(program)
        sys.exit(next((line for line in log.splitlines() if "error" in line), log))
    image: bytes = nvrtc.getCUBIN(program) if known == capability else nvrtc.getPTX(program)
    nvrtc.destroyProgram(program)
    return image


if __name__ == "__main__":
    folder, capability, jobs = pickle.load(sys.stdin.buffer)
    try:
        images = [compile_module(Path(folder), capability, *job) for job in jobs]
    except Exception as error:  # CuPy's own messages have many lines
        sys.exit(" ".join(str(error).split())[:200])
    sys.stdout.buffer.write(pickle.dumps(images))
