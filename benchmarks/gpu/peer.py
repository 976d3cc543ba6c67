"""llama.cpp on the same GPU. Its memory has no budget, so each setting's peak is reported."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.gpu.watching import watched
from benchmarks.logits import compile_against_peer
from ouzel.diagnostics.bench.workload import Workload


class Setting(NamedTuple):
    """Its flags. With a cache, it also has `--cpu-moe`."""

    ubatch: int
    moe_cache_mib: int = 0
    moe_cache_cpu_share: float = 0


def report_peer(
    peer: Path, path: Path, work: Workload, threads: int, settings: Sequence[Setting], rounds: int
) -> None:
    """`peer` is a folder like that of benchmarks/peer, but built with CUDA."""
    counts = (work.prompt_tokens, work.warmup_tokens, work.decode_tokens, threads)
    each = [",".join(map(str, setting)) for setting in settings] * rounds
    with tempfile.TemporaryDirectory() as folder, watched() as peak:
        source = Path(__file__).with_suffix(".cpp")
        program = compile_against_peer(peer, source, Path(folder), "ggml", "ggml-base")
        command = [program, path, *map(str, counts), *each]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    speeds = [[*map(float, line.split())] for line in output.splitlines()]
    for index, setting in enumerate(settings):
        prompt, decode = map(median, zip(*speeds[index :: len(settings)], strict=True))
        print(f"  llama.cpp, {setting}: prompt {prompt:.5g}, decode {decode:.4g} tokens/s")
    print(f"  llama.cpp's GPU at its peak: {peak.nbytes >> 20} MiB")
