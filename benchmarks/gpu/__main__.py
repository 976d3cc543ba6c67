"""The speed on a GPU at four pairs of budgets, with the CPU beside it.

    python -m benchmarks.gpu TWINS [--rounds 3] [--json FILE]

It writes the twins of Gemma 4 26B and Qwen3.5 35B into the folder, unless they are there: 36 GB.
It needs 16 GiB on the GPU and 24 GiB of RAM. Each run is a fresh process, at temperature 1, with a
prompt of random tokens. nvidia-smi watches it from outside, so nothing else may use the GPU.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.targets import finish, show
from ouzel.child import Child
from ouzel.diagnostics.bench.measuring import Probe
from ouzel.diagnostics.bench.results import Machine, Run
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.workload import Workload
from ouzel.llm.config import EngineConfig

GIB = 1 << 30
GEMMA, QWEN = "gemma4-26b", "qwen3.5-35b"
WARMUP_TOKENS, DECODE_TOKENS = 64, 256
TOKEN_IDS = range(1000, 200_000)

_WATCH = ("nvidia-smi", "--query-compute-apps=used_memory", "--format=csv,noheader,nounits", "-lms")


class Case(NamedTuple):
    twin: str
    gpu_gib: int | None  # None for the CPU
    ram_gib: int
    prompt_tokens: int = 2048


RESIDENT, FROM_RAM, FROM_DISK = Case(GEMMA, 16, 4), Case(GEMMA, 4, 16), Case(GEMMA, 4, 4)
LONG = Case(QWEN, 7, 24, 16_000)
BASELINES = [case._replace(gpu_gib=None) for case in (FROM_RAM, FROM_DISK, LONG)]


class Result(NamedTuple):
    run: Run
    machine: Machine
    smi_bytes: int  # the most that nvidia-smi showed


def measure(case: Case, path: Path, seed: int) -> Result:
    """The disk is probed before each run, since its speed varies."""
    workload = Workload(
        prompt_tokens=case.prompt_tokens,
        warmup_tokens=WARMUP_TOKENS,
        decode_tokens=DECODE_TOKENS,
        seed=seed,
    )
    config = EngineConfig(
        context=workload.context_tokens,
        device="cuda" if case.gpu_gib else "cpu",
        gpu_memory=case.gpu_gib and case.gpu_gib * GIB,
    )
    with Child(Probe, path, config) as probe:
        machine = probe.call(Probe.machine, case.ram_gib * GIB, 2 if case == FROM_DISK else 0.5)
    prompt = random.Random(seed).choices(TOKEN_IDS, k=case.prompt_tokens)
    with subprocess.Popen([*_WATCH, "50"], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            with Child(Session, path, config, case.ram_gib * GIB) as session:
                run = session.call(Session.measure, workload, machine, prompt)
        finally:
            watcher.terminate()
        mib = [int(word) for word in watcher.communicate()[0].split() if word.isdigit()]
    return Result(run, machine, max(mib, default=0) << 20)


def report(case: Case, results: list[Result], file_bytes: int) -> None:
    def spread(figure: Callable[[Result], float], unit: str) -> tuple[str, float]:
        values = sorted(map(figure, results))
        return f"{median(values):.4g} {unit} ({values[0]:.4g} to {values[-1]:.4g})", median(values)

    figures = {
        "decode": spread(lambda r: r.run.decode.tokens_per_second, "tokens/s"),
        "prompt": spread(lambda r: r.run.prompt.tokens_per_second, "tokens/s"),
        "first token": spread(lambda r: r.run.first_token_seconds, "s"),
        "share": spread(lambda r: 100 * r.run.decode.share_of_limit, "% of the limit"),
        "read": spread(
            lambda r: r.run.first_token_seconds * r.machine.disk_bytes_per_second / file_bytes,
            "times one read of the file",
        ),
        "up": spread(lambda r: r.run.decode.to_gpu_bytes_per_token / 1e6, "MB a token"),
        "down": spread(lambda r: r.run.decode.from_gpu_bytes_per_token / 1e6, "MB a token"),
        "disk": spread(lambda r: r.run.decode.disk_bytes_per_token / 1e6, "MB a token"),
    }
    least = {
        RESIDENT: {"decode": 200, "prompt": 4000},
        FROM_RAM: {"decode": 80, "prompt": 2000},
        FROM_DISK: {"share": 70},
        LONG: {"decode": 60},
    }.get(case, {})
    most = {FROM_DISK: {"read": 1.3}, LONG: {"first token": 15}}.get(case, {})

    print(f"{case} on {results[0].run.backend}")
    for name, (text, value) in figures.items():
        if name in least:
            show(f"{name}: {text}", f"at least {least[name]}", value >= least[name])
        elif name in most:
            show(f"{name}: {text}", f"at most {most[name]}", value <= most[name])
        elif value and name != "read":
            print(f"  {name}: {text}")
    peaks = [("RAM", max(result.run.peak_memory_bytes for result in results), case.ram_gib)]
    if case.gpu_gib:
        peaks.append(("GPU", max(result.smi_bytes for result in results), case.gpu_gib))
    for name, peak, gib in peaks:
        show(f"{name} at its peak: {peak >> 20} MiB", f"{gib} GiB", 0 < peak <= gib * GIB)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", usage=__doc__)
    parser.add_argument("twins", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-rounds", type=int, default=1)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    args.twins.mkdir(parents=True, exist_ok=True)
    paths = {name: args.twins / f"{name}.gguf" for name in (GEMMA, QWEN)}
    for name, path in paths.items():
        if not path.exists():
            subprocess.run([sys.executable, "-m", "benchmarks.twin", name, path], check=True)

    results: dict[Case, list[Result]] = defaultdict(list)
    for turn in range(args.rounds):
        baselines = BASELINES if turn >= args.rounds - args.cpu_rounds else []
        for case in (RESIDENT, FROM_RAM, FROM_DISK, LONG, *baselines):
            results[case].append(result := measure(case, paths[case.twin], seed=1 + turn))
            if args.json:
                line = [case, asdict(result.run), asdict(result.machine), result.smi_bytes]
                with args.json.open("a") as file:
                    print(json.dumps(line), file=file)
    for case, runs in results.items():
        report(case, runs, paths[case.twin].stat().st_size)
    finish()


if __name__ == "__main__":
    main()
