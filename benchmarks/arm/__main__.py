"""Count the Arm instructions of a prompt and of a token: python -m benchmarks.arm PEER [TYPE ...]

Both engines run real Granite on one thread under qemu. A count is not a speed.
"""

import argparse
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import granite, targets
from benchmarks.arm.emulated import QEMU, TOOLS, ArmPython, cross_build
from benchmarks.budgets.anatomy import read_anatomy

HERE = Path(__file__).parent
PROMPT_TOKENS, DECODED_TOKENS = 64, 4

# It takes the same arguments as peer.cpp. Its count includes Python's share, and the sampler's.
OURS = """
import os, sys, ouzel
path, tokens, *prompt = sys.argv[1:]
with ouzel.load(path, memory="2GiB", threads=1, speculate="off", device="cpu") as model:
    options = {"max_tokens": 1 + int(tokens), "ignore_eos": True, "seed": 1}
    os.getppid()
    for _ in model.stream(list(map(int, prompt)), **options):
        os.getppid()
"""


def build_peer(peer: Path) -> Path:
    source, folder = peer / "llama.cpp", peer / "build-arm"
    cross_build(
        source,
        folder,
        "llama",
        GGML_NATIVE="OFF",
        GGML_CPU_ARM_ARCH="armv8.2-a+dotprod+fp16",
        GGML_OPENMP="OFF",
        LLAMA_BUILD_COMMON="OFF",
    )
    libraries = folder.resolve() / "bin"
    includes = [f"-I{source / part}" for part in ("include", "ggml/include")]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama"]
    command = ["aarch64-linux-gnu-g++", "-O2", "-w", str(HERE / "peer.cpp"), *includes, *linking]
    subprocess.run([*command, "-o", folder / "peer"], check=True)
    return folder / "peer"


def count(command: list[str], path: Path) -> tuple[float, float]:
    """Instructions for each token of the prompt, and for each decoded one after the first."""
    prompt = random.Random(1).choices(read_anatomy(path).ordinary_tokens, k=PROMPT_TOKENS)
    arguments = map(str, (path, DECODED_TOKENS, *prompt))
    output = subprocess.run([*command, *arguments], capture_output=True, check=True).stdout
    start, prefilled, first, *_, last = map(int, output.split())
    return (prefilled - start) / PROMPT_TOKENS, (last - first) / (DECODED_TOKENS - 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.arm", usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("types", nargs="*", default=granite.QUANTS)
    args = parser.parse_args()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        parser.error(f"it needs {' and '.join(missing)}")
    peer, python = args.peer, ArmPython()
    paths = {quant: granite.gguf_path(peer, quant) for quant in args.types}
    python.install()
    plugin = python.folder / "counter.so"
    subprocess.run(
        ["c++", "-O2", "-shared", "-fPIC", HERE / "counter.cpp", "-o", plugin], check=True
    )
    counting = ("-plugin", str(plugin))
    commands = ([*python.command(*counting), "-c", OURS], [*QEMU, *counting, str(build_peer(peer))])
    for quant, path in paths.items():
        with ThreadPoolExecutor() as pool:
            counts = list(pool.map(count, commands, (path, path)))
        for work, ours, theirs in zip(("prefill", "decode"), *counts, strict=True):
            figure = f"{quant}, {work}: {ours / 1e6:.1f} M a token, llama.cpp {theirs / 1e6:.1f} M"
            targets.show(figure, "no more than llama.cpp", ours <= theirs)


if __name__ == "__main__":
    main()
    targets.finish()
