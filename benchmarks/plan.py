"""`ouzel plan` against real runs: python -m benchmarks.plan PEER TWINS [ROW ...] [--rounds N]

A plan and a run take turns. The run is the plan's short exchange: 128 tokens of real text, and 128
more sampled at temperature 1, from cold and under the footprint meter.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import granite, memory, targets
from benchmarks.arguments import RowParser
from benchmarks.twin.folder import TwinFolder
from ouzel.chat.loading import load_tokenizer
from ouzel.formats import open_checkpoint
from ouzel.hub import locate

ROWS = {
    "granite": ("smallest", "1GiB", "4GiB"),
    "granite-Q4_K_M": ("smallest", "256MiB", "512MiB", "2GiB"),
    "gemma": ("smallest", "2GiB", "4GiB", "8GiB", "16GiB"),
}
TOKENS = 128
SAMPLING = ("--temperature=1", "--top-k=0", "--top-p=1", "--min-p=0", "--ignore-eos")
MEMORY_ERROR, SPEED_ERROR = 0.05, 0.3


def plan(path: Path, *flags: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "ouzel", "plan", str(path), "--json", *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def compare(name: str, path: Path, budget: str, rounds: int) -> None:
    if budget == "smallest":
        budget = f"{plan(path)['smallest_budget_bytes'] >> 20}MiB"
    tokenizer = load_tokenizer(open_checkpoint(path))
    prompt = tokenizer.decode(tokenizer.encode(granite.SAMPLE)[:TOKENS])
    peaks, speeds, prompts = [], [], []
    for seed in range(rounds):
        report = plan(path, f"--memory={budget}")
        (told,) = (e for e in report["estimates"] if e["budget_bytes"] == report["budget_bytes"])
        flags = (f"--max-tokens={TOKENS}", f"--seed={seed}", *SAMPLING)
        run = memory.measure(path, budget, prompt, *flags)
        peaks.append((told["peak_memory_bytes"] / 2**20, run["footprint_bytes"] / 2**20))
        speeds.append((told["decode_tokens_per_second"], _speed(run, "decode")))
        prompts.append((told["prompt_tokens_per_second"], _speed(run, "prompt")))

    print(f"{name} in {budget}: hit rate {told['hit_rate']:.0%} for {run['hit_rate']:.0%}")
    ratios = [told / measured for told, measured in peaks]
    figure = f"peak MiB {_pairs(peaks)}: {min(ratios):.3f} to {max(ratios):.3f}"
    targets.show(figure, "1 to 1.05", min(ratios) >= 1 and max(ratios) <= 1 + MEMORY_ERROR)
    ratio = median(told / measured for told, measured in speeds)
    figure = f"decode {_pairs(speeds)}: {ratio:.2f}"
    targets.show(figure, "0.7 to 1.3", abs(ratio - 1) <= SPEED_ERROR)
    print(f"  prompt {_pairs(prompts)}: {median(a / b for a, b in prompts):.2f}", flush=True)


def _speed(run: dict[str, Any], phase: str) -> float:
    return run[f"{phase}_tokens"] / run[f"{phase}_seconds"]


def _pairs(pairs: list[tuple[float, float]]) -> str:
    told, measured = map(median, zip(*pairs, strict=True))
    return f"{told:.1f} for {measured:.1f}"


def main() -> None:
    parser = RowParser("benchmarks.plan", __doc__, ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_rows()
    paths = {
        "granite": lambda: locate(granite.HUB_ID),
        "granite-Q4_K_M": lambda: granite.gguf_path(args.peer, "Q4_K_M"),
        "gemma": lambda: TwinFolder(args.twins, args.peer).get("gemma"),
    }
    for model, budgets in ROWS.items():
        for budget in budgets:
            if model in args.rows or f"{model}/{budget}" in args.rows:
                compare(model, paths[model](), budget, args.rounds)


if __name__ == "__main__":
    main()
    targets.finish()
