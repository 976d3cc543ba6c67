"""Compiles Metal source, unchanged, into a program that runs its kernel on the CPU.

The stand-in for Metal runs this file: the source comes on standard input, and either the program's
path or the errors go to standard output. So it imports nothing of Ouzel's.
"""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from pathlib import Path

SHIM = Path(__file__).with_name("shim")
BUILT = Path(__file__).parents[3] / "build/emulator"  # kept, so that a build is done once

_NATIVE = ["-march=native", "-fcf-protection=none"] if platform.machine() == "x86_64" else []
_LANGUAGE = [
    "-x", "clcpp", "-cl-std=clc++", "-cl-no-stdinc", "-cl-single-precision-constant",
    "-Xclang", "-cl-ext=-cl_khr_fp64", "-flax-vector-conversions=none", "-nostdinc",
    "-Werror=unknown-attributes", "-Werror=return-type", "-fno-caret-diagnostics",
]  # fmt: skip
_SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
_INSTRUMENTS = [
    *_SANITIZERS, "-fsanitize-coverage=func,trace-loads,trace-stores",
    "-mllvm", "-asan-globals=0",  # whose padding would count as threadgroup memory
]  # fmt: skip

_HEADERS = ("metal_stdlib", "metal_math", "metal_texture")
_CONSTRUCTORS = "".join(
    f"#define {vector}(...) shim::make<{vector}, {scalar}>(__VA_ARGS__)\n"
    for scalar in ("char", "uchar", "short", "ushort", "int", "uint", "half", "float")
    for vector in (f"{start}{scalar}{lanes}" for start in ("", "packed_") for lanes in (2, 3, 4))
)
NO_CONTRACTION = "#pragma METAL fp contract(off)"
# What a kernel's parameter is given, by its attribute.
_ARGUMENTS = {
    "buffer(0)": "data",
    "thread_index_in_threadgroup": "index",
    "thread_position_in_grid": "uint3(group * threads + index, 0, 0)",
    "thread_position_in_threadgroup": "uint3(index, 0, 0)",
    "threadgroup_position_in_grid": "uint3(group, 0, 0)",
}

_SPACE = r"\b(?:device|constant|threadgroup|thread)\b"
# Clang takes these, and Metal does not.
_LACKING = {
    r"\b(?:double|long\s+long|goto|new|delete|virtual|register|try|typeid)\b": "is not in Metal",
    r"\b\d\w*[lL]{2}[uU]?\b": "is a long long, which Metal lacks",
    r"(?<!\[\[)\b(?:kernel|vertex|fragment)\b(?!\]\])": "is a reserved word",
    r"\b(?:__\w+|shim\w*)": "is not in Metal",
    r"\.(?:lo|hi|even|odd|s[0-9a-f]+)\b": "is not a swizzle of Metal's",
    # Slang writes a pointer with no space before its star, and a product with one.
    rf"\b(?!{_SPACE})\w+>*\*": "is a pointer without an address space",
}


class CompileError(Exception):
    pass


def cached(
    inputs: Iterable[object], sources: Iterable[Path], make: Callable[[Path], object]
) -> Path:
    """A built file. `make` writes it to a path in an empty folder, unless it is there already."""
    key = repr((*inputs, *map(Path.read_bytes, sorted([*sources, Path(__file__)]))))
    path = BUILT / f"metal-{sha256(key.encode()).hexdigest()[:24]}"
    if not path.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            make(Path(folder, "built"))
            Path(folder, "built").replace(path)
    return path


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise CompileError(result.stderr)


def check(source: str) -> None:
    """Raise CompileError if this is not Metal. It is far quicker than `build`."""
    with tempfile.TemporaryDirectory() as folder:
        _compile(source, Path(folder), "-fsyntax-only")


def build(source: str) -> Path:
    def make(program: Path) -> None:
        contraction = "off" if NO_CONTRACTION in source.splitlines() else "on"
        flags = ["-O1", f"-ffp-contract={contraction}", *_NATIVE, *_INSTRUMENTS]
        _compile(source, program.parent, *flags, "-c", "-o", f"{program}.o")
        # Clang makes each threadgroup variable a global. No other global lacks a value.
        run("objcopy", "--rename-section", ".bss=threadgroup_memory", f"{program}.o")
        run("clang++", *_SANITIZERS, f"{program}.o", _runner(), "-o", program)

    return cached([source, shutil.which("clang++")], SHIM.iterdir(), make)


def _runner() -> Path:
    """It is not instrumented. GCC builds it, as Clang has no __builtin_setjmp for Arm."""
    command = ["g++", "-std=c++20", "-O3", *_NATIVE, "-c", str(SHIM / "main.cpp"), "-o"]
    return cached(command, SHIM.iterdir(), lambda path: run(*command, path))


def _compile(source: str, folder: Path, *flags: str) -> None:
    if errors := "\n".join(_lacking(source)):
        raise CompileError(errors)
    for name in _HEADERS:
        (folder / name).write_text(f'#include "{SHIM}/language.h"\n{_CONSTRUCTORS}')
    (folder / "program_source").write_text(source)
    (folder / "entry").write_text(_entry(source))
    try:
        run("clang++", *_LANGUAGE, *flags, "-I", folder, folder / "entry")
    except CompileError as error:
        raise CompileError(str(error).replace(f"{folder}/", "")) from None


def _lacking(source: str) -> Iterator[str]:
    for number, line in enumerate(source.splitlines(), 1):
        for pattern, complaint in _LACKING.items():
            if found := re.search(pattern, line.partition("//")[0]):
                yield f"program_source:{number}: error: '{found[0]}' {complaint}"


def _entry(source: str) -> str:
    """Includes the source, and adds a function that calls its kernel for one thread."""
    if not (kernel := re.search(r"\[\[kernel\]\] (void (\w+)\((.*)\))", source)):
        raise CompileError("program_source: error: there is no kernel")
    prototype, name, parameters = kernel.groups()
    attributes = re.findall(r"\[\[(.*?)\]\]", parameters)
    (launch,) = re.findall(r"(\w+) constant\*", parameters)
    return f"""
        #define SHIM_PROTOTYPE {prototype}
        #include "program_source"
        extern "C" void shim_entry(uint index, uint group, uint threads, {launch} constant* data) {{
          {name}({", ".join(_ARGUMENTS.get(attribute, "0") for attribute in attributes)});
        }}
    """


if __name__ == "__main__":
    try:
        print(build(sys.stdin.read()), end="")
    except CompileError as error:
        print(error)
        sys.exit(1)
