"""Check a hollow twin of each family: python -m benchmarks.families PUBLISHED TWINS [MODEL ...]

PUBLISHED is a folder that holds each release's config.json as NAME.config.json. Twins are written
in the folder TWINS, one at a time, and deleted after use.

A twin with few layers is planned, and then run at its smallest budget and at one with room to cache
experts. A twin with every layer is only planned, for the table that is printed at the end.
"""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import granite, memory, targets
from benchmarks.families.models import MODELS, Config, Model
from benchmarks.families.twins import twin
from ouzel.sizes import format_size

MOST_DISK_BYTES = 5 * 10**9
CACHE_MEBIBYTES = 512
PROMPT = granite.SAMPLE[:400]  # more tokens than a block of DeepSeek V4's, or gpt-oss's window
ANSWER_TOKENS = 8
COLUMNS = (
    "Model", "Weights", "Trunk", "Smallest budget", "Read a token at that budget",
    "Of which experts",
)  # fmt: skip


def plan(folder: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "ouzel", "plan", str(folder), "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return json.loads(result.stdout)


def check_cut(model: Model, config: Config, twins: Path) -> None:
    with twin(twins, model.family, model.cut(config), is_filled=True) as folder:
        disk_bytes = sum(path.stat().st_blocks * 512 for path in folder.iterdir())
        figure = f"{len(model.layers)} layers take {disk_bytes / 1e9:.2f} GB of disk"
        targets.show(figure, f"{MOST_DISK_BYTES / 1e9:.0f} GB", disk_bytes <= MOST_DISK_BYTES)
        smallest = math.ceil(plan(folder)["smallest_budget_bytes"] / 2**20)
        for mebibytes in (smallest, smallest + CACHE_MEBIBYTES):
            check_run(folder, f"{mebibytes}MiB")


def check_run(folder: Path, budget: str) -> None:
    flags = (f"--max-tokens={ANSWER_TOKENS}", "--ignore-eos", "--seed=1")
    report = memory.measure(folder, budget, PROMPT, *flags)
    figure = (
        f"a prompt of {report['prompt_tokens']} tokens and {ANSWER_TOKENS} more: "
        f"footprint {format_size(report['footprint_bytes'])}"
    )
    targets.show(figure, budget, report["inside_budget"])


def whole_figures(model: Model, config: Config, twins: Path) -> list[str]:
    with twin(twins, model.family, config, is_filled=False) as folder:
        report = plan(folder)
    trunk, smallest = report["trunk_bytes"], report["estimates"][0]
    read = smallest["disk_bytes_per_token"]
    of_experts = read - (trunk - smallest["memory"]["trunk"])
    sizes = (trunk + report["expert_bytes"], trunk, smallest["budget_bytes"], read, of_experts)
    return [model.name, *(format_size(round(size)) for size in sizes)]


def parse_arguments() -> argparse.Namespace:
    names = [model.name for model in MODELS]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.families", usage=__doc__, epilog=f"models: {' '.join(names)}"
    )
    parser.add_argument("published", type=Path)
    parser.add_argument("twins", type=Path)
    parser.add_argument("models", nargs="*", default=names)
    parser.add_argument("--only", choices=("runs", "table"), help="leave out the other")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.models if name not in names]:
        parser.error(f"there is no model {unknown[0]}; use one of: {' '.join(names)}")
    return args


def main() -> None:
    args, rows = parse_arguments(), []
    for model in (model for model in MODELS if model.name in args.models):
        print(model.name, flush=True)
        try:
            config = model.config(args.published)
            if args.only != "table":
                check_cut(model, config, args.twins)
            if args.only != "runs":
                rows.append(whole_figures(model, config, args.twins))
        except (OSError, RuntimeError) as error:
            complaints = [line for line in str(error).splitlines() if not line.startswith("{")]
            targets.show(" ".join(complaints[-1:]), "a run that ends", False)
    for row in [COLUMNS, ["---"] * len(COLUMNS), *rows] if rows else []:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
    targets.finish()
