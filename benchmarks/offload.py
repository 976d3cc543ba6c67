"""How much a Vulkan or Metal GPU speeds up prompts, against the same threads alone.

    python -m benchmarks.offload TWINS [--device vulkan] [--rounds 3] [--prompts 2048 16000]

It writes the twin of Gemma 4 26B into the folder, unless it is there, and needs 20 GiB of RAM. Each
run is a fresh process with the model resident, and its first prompt is timed. On an NVIDIA card,
nvidia-smi watches from outside, so nothing else may use it.
"""

import argparse
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.targets import finish, show
from ouzel.backends import Counters
from ouzel.backends.offload import OffloadBackend
from ouzel.backends.offload.gpu import Counts
from ouzel.child import Child
from ouzel.graph import Floats
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model
from ouzel.memory.process import peak_resident_bytes

THREADS, RAM_BYTES, GPU_BYTES = 4, 20 << 30, 4 << 30
TOKEN_IDS = range(1000, 200_000)
TARGET = 4
VARIANTS = {"with the GPU": "", "without integer dot products": "integer-dot"}

_WATCH = ("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-lms", "100")


class Result(NamedTuple):
    seconds: float
    digest: str  # of the logits after the prompt
    peak_bytes: int
    work: Counters
    counts: Counts | None


class Prompter:
    def __init__(self, path: Path, device: str) -> None:
        gpu_bytes = None if device == "cpu" else GPU_BYTES
        config = EngineConfig(
            memory=RAM_BYTES, threads=THREADS, device=device, gpu_memory=gpu_bytes, speculate="off"
        )
        self._model = load_model(path, config, preloads=False)
        self._model.engine.preload(waits=True)

    def measure(self, tokens: int) -> Result:
        runner, digest = self._model.engine.core.runner, sha256()
        run, backend = runner.run, runner.backend

        def run_and_digest(*arguments: Any) -> Floats:
            digest.update(logits := run(*arguments))
            return logits

        runner.run = run_and_digest
        prompt, before = random.Random(tokens).choices(TOKEN_IDS, k=tokens), backend.counters()
        began = time.perf_counter()
        self._model.generate(prompt, max_tokens=1, temperature=0)
        seconds, work = time.perf_counter() - began, backend.counters().since(before)
        counts = backend.offload_counts() if isinstance(backend, OffloadBackend) else None
        return Result(seconds, digest.hexdigest()[:16], peak_resident_bytes(), work, counts)


@contextmanager
def watching_card(peaks: list[int]) -> Iterator[None]:
    if not shutil.which(_WATCH[0]):
        yield
        return
    with subprocess.Popen(_WATCH, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield
        finally:
            watcher.terminate()
        peaks += [int(word) << 20 for word in watcher.communicate()[0].split() if word.isdigit()]


def measure(path: Path, device: str, without: str, tokens: int) -> Result:
    with Child(Prompter, path, device, env={"OUZEL_GPU_WITHOUT": without}) as prompter:
        result = prompter.call(Prompter.measure, tokens)
    phases = ("trunk", "expert", "attention", "other")
    times = ", ".join(f"{name} {getattr(result.work, f'{name}_seconds'):.2f}" for name in phases)
    print(f"{device} {without} {tokens}: {result.seconds:.2f} s ({times})", result.counts or "")
    return result


def compare(path: Path, device: str, tokens: int, rounds: int, cpu_rounds: int) -> None:
    alone, card_peaks = [], [0]
    helped: dict[str, list[Result]] = {variant: [] for variant in VARIANTS}
    for turn in range(rounds):
        if turn < cpu_rounds:
            alone.append(measure(path, "cpu", "", tokens))
        for variant, without in VARIANTS.items():
            with watching_card(card_peaks):
                helped[variant].append(measure(path, device, without, tokens))

    cpu_seconds = median(result.seconds for result in alone)
    print(f"a prompt of {tokens}: {tokens / cpu_seconds:.0f} tokens/s on {THREADS} threads alone")
    for variant, results in helped.items():
        seconds = median(result.seconds for result in results)
        figure = f"{variant}: {tokens / seconds:.0f} tokens/s, {cpu_seconds / seconds:.1f} times"
        show(figure, TARGET, cpu_seconds / seconds >= TARGET)
    results = [result for own in helped.values() for result in own]
    digests = {result.digest for result in alone + results}
    show(f"digests of the logits: {len(digests)}", 1, len(digests) == 1)
    peak = max(result.peak_bytes for result in results)
    show(f"RAM at its peak: {peak >> 20} MiB", RAM_BYTES >> 20, peak <= RAM_BYTES)
    if peak := max(card_peaks):
        show(f"the card at its peak: {peak >> 20} MiB", GPU_BYTES >> 20, peak <= GPU_BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.offload", usage=__doc__)
    parser.add_argument("twins", type=Path)
    parser.add_argument("--device", choices=["vulkan", "metal"], default="vulkan")
    parser.add_argument("--prompts", type=int, nargs="+", default=[2048, 16_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-rounds", type=int, default=3)
    args = parser.parse_args()

    args.twins.mkdir(parents=True, exist_ok=True)
    if not (path := args.twins / "gemma4-26b.gguf").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.twin", path.stem, path], check=True)
    for tokens in args.prompts:
        compare(path, args.device, tokens, args.rounds, args.cpu_rounds)
    finish()


if __name__ == "__main__":
    # By its own name, so that a child process can import `Prompter`.
    from benchmarks import offload

    offload.main()
