"""Resident Granite against native llama.cpp, in alternating runs on the same file and threads.

    python -m benchmarks.speed PEER [--rounds N]

Both engines take random tokens from an empty context, after a warm-up. llama.cpp runs with flash
attention on and off, and the better median counts. Only Ouzel's decoding includes sampling.
"""

import argparse
import json
import random
import subprocess
from pathlib import Path
from statistics import median

import ouzel
from benchmarks import granite, targets
from ouzel.memory.limits import default_threads

PROMPT_TOKENS, DECODE_TOKENS = 512, 64
TARGET_RATIO = 1.0


def time_ouzel(model: ouzel.Model, work: str, rng: random.Random) -> float:
    prompt = rng.sample(range(100, 49000), PROMPT_TOKENS if work == "prompt" else 1)
    max_tokens = 1 if work == "prompt" else 1 + DECODE_TOKENS
    stats = model.generate(prompt, max_tokens=max_tokens, temperature=1, ignore_eos=True).stats
    assert stats.cached_tokens == stats.prompt_disk_bytes == stats.decode_disk_bytes == 0
    if work == "prompt":
        return stats.prompt_tokens / stats.prompt_seconds
    return stats.decode_tokens / stats.decode_seconds


def time_peer(peer: Path, path: Path, work: str, threads: int, flash_attention: int) -> float:
    prompt, decode = (PROMPT_TOKENS, 0) if work == "prompt" else (0, DECODE_TOKENS)
    flags = f"-t {threads} -p {prompt} -n {decode} -fa {flash_attention} -r 1 -o json".split()
    command = [str(peer / "bin/llama-bench"), "-m", str(path), *flags]
    (result,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return float(result["avg_ts"])


def compare(peer: Path, path: Path, work: str, threads: int, rounds: int) -> str:
    rng = random.Random(0)
    ours: list[float] = []
    by_flag: list[list[float]] = [[], []]
    with ouzel.load(path, threads=threads) as model:
        time_ouzel(model, work, rng)
        for _ in range(rounds):
            by_flag[0].append(time_peer(peer, path, work, threads, 0))
            ours.append(time_ouzel(model, work, rng))
            by_flag[1].append(time_peer(peer, path, work, threads, 1))
    theirs = max(by_flag, key=median)
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    result = targets.verdict(median(ratios) >= TARGET_RATIO)
    return (
        f"{median(ours):7.1f} {median(theirs):10.1f} {median(ratios):6.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f})  {result}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=default_threads())
    args = parser.parse_args()

    print(f"Tokens a second on {args.threads} threads, as medians of {args.rounds} rounds.")
    print(f"file    work     ouzel  llama.cpp  ratio (its range)     target {TARGET_RATIO}")
    for quant in granite.QUANTS:
        for work in ("decode", "prompt"):
            row = compare(
                args.peer, granite.gguf_path(args.peer, quant), work, args.threads, args.rounds
            )
            print(f"{quant:7} {work} {row}", flush=True)


if __name__ == "__main__":
    main()
    targets.finish()
