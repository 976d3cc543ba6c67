"""Compiles the kernels into the files that the package ships: python compile.py FOLDER

`make shaders` runs this. The compiler is the library in the slangpy package, which has no command.
"""

import ctypes
import re
import sys
from array import array
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

SOURCES = Path(__file__).parent
KERNELS = ("multiply", "attend", "attend_latent")

_SPIRV, _METAL = 6, 24  # SlangCompileTarget
_SLANG, _COMPUTE, _PRECISE, _NO_LINE_DIRECTIVES = 1, 6, 2, 1

# Metal's safe math would still fuse a product with a sum.
_METAL_START = b"""\
// Written by native/offload/shaders/compile.py.
#pragma METAL fp contract(off)
"""

_OP_DECORATE, _NO_CONTRACTION = 71, 42
_OP_EXT_INST, _FMA = 12, 50
_FLOAT_OPS = {129, 131, 133, 142}  # add, subtract, multiply, and a vector times a scalar


def sources_digest() -> str:
    files = sorted([*SOURCES.glob("*.slang"), SOURCES.parent / "tasks.h", Path(__file__)])
    return sha256("".join(file.read_text() for file in files).encode()).hexdigest()


def compile_kernel(entry: str, target: int, *defines: str) -> bytes:
    package = find_spec("slangpy")
    assert package
    assert package.origin
    slang = ctypes.CDLL(str(next(Path(package.origin).parent.glob("*slang-compiler*"))))
    for function in (slang.spCreateSession, slang.spCreateCompileRequest):
        function.restype = ctypes.c_void_p
    slang.spGetEntryPointCode.restype = ctypes.c_void_p
    slang.spGetDiagnosticOutput.restype = ctypes.c_char_p

    session = ctypes.c_void_p(slang.spCreateSession(None))
    request = ctypes.c_void_p(slang.spCreateCompileRequest(session))
    slang.spSetTargetFloatingPointMode(request, slang.spAddCodeGenTarget(request, target), _PRECISE)
    slang.spSetLineDirectiveMode(request, _NO_LINE_DIRECTIVES)
    for name in defines:
        slang.spAddPreprocessorDefine(request, name.encode(), b"1")
    unit = slang.spAddTranslationUnit(request, _SLANG, b"kernels")
    slang.spAddTranslationUnitSourceFile(request, unit, bytes(SOURCES / "kernels.slang"))
    slang.spAddEntryPoint(request, unit, entry.encode(), _COMPUTE)
    has_failed = slang.spCompile(request) < 0
    if (message := slang.spGetDiagnosticOutput(request).decode()) or has_failed:
        sys.exit(message)
    size = ctypes.c_size_t()
    code = slang.spGetEntryPointCode(request, 0, ctypes.byref(size))
    return ctypes.string_at(code, size.value)


def without_contraction(spirv: bytes) -> bytes:
    """Forbid a driver to fuse, split or reorder any float arithmetic, which Slang does not."""
    words = array("I", spirv)
    at, decorations_at, added = 5, 0, array("I")
    while at < len(words):
        op, length = words[at] & 0xFFFF, words[at] >> 16
        if op == _OP_DECORATE:
            decorations_at = at
        if op in _FLOAT_OPS or (op == _OP_EXT_INST and words[at + 4] == _FMA):
            added.extend([3 << 16 | _OP_DECORATE, words[at + 2], _NO_CONTRACTION])
        at += length
    words[decorations_at:decorations_at] = added
    return words.tobytes()


def strict_metal(source: bytes) -> bytes:
    """Slang writes literals of type long long, which Metal's specification leaves out."""
    return _METAL_START + re.sub(rb"\b(\d+U?L)L\b", rb"\1", source)


def compile_all() -> dict[str, bytes]:
    """The contents of each file, by its name."""
    spirv = {name: compile_kernel(name, _SPIRV) for name in KERNELS}
    spirv["multiply_integers"] = compile_kernel("multiply", _SPIRV, "INTEGER_DOT")
    return {
        **{f"{name}.spv": without_contraction(code) for name, code in spirv.items()},
        **{f"{name}.metal": strict_metal(compile_kernel(name, _METAL)) for name in KERNELS},
        "sources.sha256": f"{sources_digest()}\n".encode(),
    }


if __name__ == "__main__":
    for file_name, contents in compile_all().items():
        Path(sys.argv[1], file_name).write_bytes(contents)
