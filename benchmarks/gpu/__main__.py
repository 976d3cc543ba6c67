"""The speed on a GPU at several budgets and links, with the CPU beside it.

    python -m benchmarks.gpu TWINS [--rounds 3] [--only NAME ...] [--against PEER] [--json FILE]

It writes the twins that it needs into the folder, unless they are there: 71 GB for all three. It
needs 16 GiB on the GPU and 32 GiB of RAM. Each run is a fresh process, at temperature 1 and without
drafts, with a prompt of random tokens. nvidia-smi watches it, so nothing else may use the GPU.
PEER has llama.cpp's source in llama.cpp/, and the libraries of a CUDA build of it in bin/.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.gpu.drafts import ACCEPTANCE, Drafting, report_head
from benchmarks.gpu.peer import Setting, report_peer
from benchmarks.gpu.session import NotingSession
from benchmarks.gpu.slow_link import build_driver, with_driver
from benchmarks.gpu.watching import watched
from benchmarks.targets import finish, show
from ouzel.backends.cuda.driver import DRIVER_LIBRARY
from ouzel.child import Child
from ouzel.diagnostics.bench.measuring import Probe
from ouzel.diagnostics.bench.results import Machine, Run
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.workload import Workload
from ouzel.llm.config import EngineConfig
from ouzel.memory.limits import choose_threads

GIB = 1 << 30
GEMMA, GLM, FLASH_NEXT = "gemma4-26b", "glm4.7-flash", "qwen3.8-flash-next"
TWIN_OPTIONS = {FLASH_NEXT: ["--table-share", "0.05"]}
WARMUP_TOKENS, DECODE_TOKENS = 64, 256
TOKEN_IDS = range(1000, 150_000)


class Case(NamedTuple):
    twin: str
    gpu_gib: int | None  # None for the CPU
    ram_gib: int
    least: Mapping[str, float] = {}  # its targets
    prompt_tokens: int = 2048
    link_bytes_per_second: float | None = None  # if it is paced
    threads: int | None = None
    shares: bool = True  # the CPU may compute missing experts

    @property
    def workload(self) -> Workload:
        counts = {"warmup_tokens": WARMUP_TOKENS, "decode_tokens": DECODE_TOKENS}
        return Workload(prompt_tokens=self.prompt_tokens, seed=0, **counts)

    @property
    def config(self) -> EngineConfig:
        return EngineConfig(
            context=self.workload.context_tokens,
            device="cuda" if self.gpu_gib else "cpu",
            gpu_memory=self.gpu_gib and self.gpu_gib * GIB,
            threads=self.threads,
        )

    def prompt(self, seed: int) -> list[int]:
        return random.Random(seed).choices(TOKEN_IDS, k=self.prompt_tokens)


CASES = {
    "resident": Case(GEMMA, 16, 4, {"prompt": 13_000, "decode": 280}),
    "half": Case(GEMMA, 8, 16),
    "from-ram": Case(GEMMA, 4, 16, {"prompt": 6500, "decode": 170}),
    "paced": Case(GEMMA, 4, 16, link_bytes_per_second=12e9),
    "paced-alone": Case(GEMMA, 4, 16, link_bytes_per_second=12e9, shares=False),
    "from-disk": Case(GEMMA, 4, 4, {"share": 60}),
    "cpu": Case(GEMMA, None, 16),
    "glm": Case(GLM, 7, 24, {"prompt": 1600, "decode": 80}, 16_000),
    "flash-next": Case(FLASH_NEXT, 11, 32, {"prompt": 2700, "decode": 95}, 16_000, 25e9, 8),
}
# llama.cpp's settings that take about as much of the GPU.
PEER_SETTINGS = {
    "resident": [Setting(2048)],
    "half": [Setting(2048, 5100)],
    "from-ram": [Setting(2048, 1100), Setting(2048, 1100, 0.3)],
    "glm": [Setting(2048, 3400)],
}
DRAFTED = {f"drafts-{name}": CASES[name] for name in ("resident", "from-ram")}


class Result(NamedTuple):
    run: Run
    machine: Machine
    smi_bytes: int  # the most that nvidia-smi showed
    tokens: list[int]


def probe(path: Path, library: str, disk_seconds: float = 0.2) -> Machine:
    with Child(with_driver, library, Probe, path, EngineConfig(device="cuda")) as child:
        return child.call(Probe.machine, GIB, disk_seconds)


@cache
def machine_with(path: Path, link_bytes_per_second: float | None) -> tuple[str, Machine]:
    """The driver library that gives this link, and the bandwidths that are measured through it."""
    if link_bytes_per_second is None:
        return DRIVER_LIBRARY, probe(path, DRIVER_LIBRARY)
    real = machine_with(path, None)[1].link_bytes_per_second
    library = build_driver(path.parent, real / link_bytes_per_second)
    return library, probe(path, library)


def measure(case: Case, path: Path, seed: int) -> Result:
    library, machine = machine_with(path, case.link_bytes_per_second)
    if "share" in case.least:  # the disk's speed varies
        machine = probe(path, library, disk_seconds=1)
    workload = replace(case.workload, seed=seed)
    arguments = (path, case.config, case.ram_gib * GIB, case.shares)
    with watched() as peak, Child(with_driver, library, NotingSession, *arguments) as session:
        run = session.call(Session.measure, workload, machine, case.prompt(seed))
        tokens = session.call(NotingSession.tokens)
    return Result(run, machine, peak.nbytes, tokens)


def report(name: str, results: list[Result]) -> None:
    case = CASES[name]
    figures: dict[str, tuple[Callable[[Result], float], str]] = {
        "decode": (lambda r: r.run.decode.tokens_per_second, "tokens/s"),
        "prompt": (lambda r: r.run.prompt.tokens_per_second, "tokens/s"),
        "first token": (lambda r: r.run.first_token_seconds, "s"),
        "share": (lambda r: 100 * r.run.decode.share_of_limit, "% of the limit"),
        "link": (lambda r: r.machine.link_bytes_per_second / 1e9, "GB/s"),
        "up": (lambda r: r.run.decode.to_gpu_bytes_per_token / 1e6, "MB a token"),
        "down": (lambda r: r.run.decode.from_gpu_bytes_per_token / 1e6, "MB a token"),
        "disk": (lambda r: r.run.decode.disk_bytes_per_token / 1e6, "MB a token"),
    }
    print(f"{name}: {case.twin} on {results[0].run.backend}")
    for label, (figure, unit) in figures.items():
        values = sorted(map(figure, results))
        text = f"{label}: {median(values):.5g} {unit} ({values[0]:.5g} to {values[-1]:.5g})"
        if least := case.least.get(label):
            show(text, f"at least {least}", median(values) >= least)
        elif median(values):
            print(f"  {text}")
    peaks = [("RAM", max(result.run.peak_memory_bytes for result in results), case.ram_gib)]
    if case.gpu_gib:
        peaks.append(("GPU", max(result.smi_bytes for result in results), case.gpu_gib))
    for label, peak, gib in peaks:
        show(f"{label} at its peak: {peak >> 20} MiB", f"{gib} GiB", 0 < peak <= gib * GIB)


def compare(results: Mapping[str, list[Result]]) -> None:
    on_gpu = [runs for name, runs in results.items() if CASES[name].twin == GEMMA and name != "cpu"]
    if len(on_gpu) > 1:
        answers = {tuple(tuple(run.tokens) for run in runs) for runs in on_gpu}
        show(f"Gemma's tokens in {len(on_gpu)} cases", "the same", len(answers) == 1)
    if {"paced", "paced-alone"} <= results.keys():
        shared, alone = (
            median(result.run.decode.tokens_per_second for result in results[name])
            for name in ("paced", "paced-alone")
        )
        show(
            f"the CPU's share of the misses: {shared / alone:.2f} times",
            "1.4",
            shared >= 1.4 * alone,
        )


def report_drafts(name: str, path: Path, rounds: int) -> None:
    case = DRAFTED[name]
    config = replace(case.config, memory=case.ram_gib * GIB)
    with Child(Drafting, path, config) as child:
        runs = [
            child.call(Drafting.measure, case.prompt(0), DECODE_TOKENS, s) for s in range(rounds)
        ]
    plain, drafted, _ = map(median, zip(*runs, strict=True))
    print(f"{name}: {plain:.4g} tokens/s, and {drafted:.4g} with {ACCEPTANCE:.0%} of drafts right")
    show("the answers", "the same", all(run.is_same_answer for run in runs))
    twin(path.parent, f"{GEMMA}-assistant")
    report_head(name, path, config, list(map(case.prompt, range(rounds))), DECODE_TOKENS)


def report_llama_cpp(name: str, peer: Path, path: Path, rounds: int) -> None:
    case = CASES[name]
    threads = choose_threads(case.threads)
    report_peer(peer, path, case.workload, threads, PEER_SETTINGS[name], rounds)


def twin(folder: Path, name: str) -> Path:
    if not (path := folder / f"{name}.gguf").exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "benchmarks.twin", name, path]
        subprocess.run([*command, *TWIN_OPTIONS.get(name, [])], check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", usage=__doc__)
    parser.add_argument("twins", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CASES | DRAFTED, default=CASES | DRAFTED)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    results: dict[str, list[Result]] = defaultdict(list)
    for seed in range(1, 1 + args.rounds):
        for name in filter(CASES.__contains__, args.only):
            case = CASES[name]
            results[name].append(result := measure(case, twin(args.twins, case.twin), seed))
            if args.json:
                line = [name, asdict(result.run), asdict(result.machine), result.smi_bytes]
                with args.json.open("a") as file:
                    print(json.dumps(line), file=file)
    for name, runs in results.items():
        report(name, runs)
        if args.against and name in PEER_SETTINGS:
            report_llama_cpp(name, args.against, twin(args.twins, CASES[name].twin), args.rounds)
    compare(results)
    for name in filter(DRAFTED.__contains__, args.only):
        report_drafts(name, twin(args.twins, GEMMA), args.rounds)
    finish()


if __name__ == "__main__":
    main()
