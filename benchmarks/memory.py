"""Granite's footprint from cold, page cache included, with a prompt of 2,000 tokens and 64 more.

python -m benchmarks.memory PEER
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import granite, targets
from ouzel.chat.loading import load_tokenizer
from ouzel.formats import open_checkpoint
from ouzel.hub import locate
from ouzel.sizes import format_size

PROMPT_TOKENS = 2000
FOOTPRINT = Path(__file__).with_name("footprint.py")


def measure(path: Path, budget: str, prompt: str, *flags: str) -> dict[str, Any]:
    """The stats of `ouzel run`, together with the meter's report."""
    run = ["-B", "-m", "ouzel", "run", str(path), "--memory", budget, "--json", "--raw", *flags]
    meter = [str(FOOTPRINT), "--model", str(path), "--budget", budget]
    command = [sys.executable, *meter, "--", sys.executable, *run]
    result = subprocess.run(command, input=prompt, capture_output=True, text=True)
    if not result.stdout:
        raise RuntimeError(result.stderr)
    return {**json.loads(result.stdout)["stats"], **json.loads(result.stderr.splitlines()[-1])}


def measure_long_prompt(path: Path, budget: str) -> dict[str, Any]:
    tokenizer = load_tokenizer(open_checkpoint(path))
    prompt = tokenizer.decode(tokenizer.encode(granite.SAMPLE * 5)[:PROMPT_TOKENS])
    report = measure(path, budget, prompt, "--max-tokens=65", "--ignore-eos", "--seed=1")
    assert report["prompt_tokens"] == PROMPT_TOKENS
    return report


def cases(peer: Path) -> dict[str, tuple[Path, str]]:
    return {
        "safetensors": (locate(granite.HUB_ID), "1GiB"),
        "Q4_K_M": (granite.gguf_path(peer, "Q4_K_M"), "512MiB"),
    }


def main() -> None:
    for name, (path, budget) in cases(Path(sys.argv[1])).items():
        report = measure_long_prompt(path, budget)
        result = targets.verdict(report["inside_budget"] and report["written_bytes"] == 0)
        print(
            f"{name} at {budget}: footprint {format_size(report['footprint_bytes'])}, "
            f"{report['written_bytes']} bytes written: {result}\n"
            f"  prompt {report['prompt_tokens'] / report['prompt_seconds']:.1f} tokens/s, "
            f"{format_size(report['prompt_disk_bytes'])} read\n"
            f"  decode {report['decode_tokens'] / report['decode_seconds']:.1f} tokens/s, "
            f"{format_size(report['decode_disk_bytes'] / report['decode_tokens'])} read a token, "
            f"hit rate {report['hit_rate']:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
    targets.finish()
