"""llama.cpp's side, through llama-bench."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.speed.work import Work
from ouzel import OuzelError
from ouzel.memory.limits import available_bytes
from ouzel.sizes import format_size

Flags = dict[str, str]
Grid = Mapping[str, Sequence[str]]  # every combination is tried

# Weights are copied into the process, from where the kernel cannot drop them as it can mapped ones.
RESIDENT: Flags = {"--load-mode": "none", "--lazy-mode": "off"}
MAPPED: Flags = {"--load-mode": "mmap", "--repack": "0"}

# Each flag that is worth trying on a CPU, and its field in llama-bench's output. --poll does
# nothing in an OpenMP build, and a quantized cache of keys and values is not the same work.
_FIELDS = {"--repack": "repack", "--ubatch-size": "n_ubatch", "--flash-attn": "flash_attn"}


@dataclass(frozen=True)
class StepTiming:
    tokens_per_second: float
    flags: Flags  # those of the grid


def combinations(grid: Grid) -> list[Flags]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def only(flags: Flags) -> Grid:
    return {flag: [value] for flag, value in flags.items()}


@dataclass(frozen=True)
class Peer:
    folder: Path
    path: Path
    threads: int

    def best(self, work: Work, grid: Grid, loading: Flags = RESIDENT) -> StepTiming:
        """The fastest of the grid, from one process."""
        with closing(self._timings(work, grid, loading, rounds=1)) as timings:
            return max(timings, key=lambda timing: timing.tokens_per_second)

    def in_turns(self, work: Work, flags: Flags, rounds: int) -> Generator[StepTiming, None, None]:
        """One process, which computes the depth once, and is stopped between the rounds."""
        return self._timings(work, only(flags), RESIDENT, rounds)

    def _timings(
        self, work: Work, grid: Grid, loading: Flags, rounds: int
    ) -> Generator[StepTiming, None, None]:
        if loading is RESIDENT and (nbytes := self.path.stat().st_size) > available_bytes():
            raise OuzelError(f"llama.cpp needs {format_size(nbytes)} of free memory to be resident")
        command = self._command(work, grid, loading, rounds)
        with (
            tempfile.TemporaryFile("w+") as complaints,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints) as process,
        ):
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    if rounds > 1:
                        os.kill(process.pid, signal.SIGSTOP)
                    result = json.loads(line)
                    flags = {flag: str(int(result[_FIELDS[flag]])) for flag in grid}
                    yield StepTiming(result["avg_ts"], flags)
                    process.send_signal(signal.SIGCONT)
                if status := process.wait():
                    complaints.seek(0)
                    last = complaints.read().strip().rpartition("\n")[2]
                    raise OuzelError(f"llama-bench ended with status {status}: {last}")
            finally:
                process.kill()

    def _command(self, work: Work, grid: Grid, loading: Flags, rounds: int) -> list[str]:
        flags = {
            "--model": str(self.path),
            "--threads": str(self.threads),
            "--n-prompt": "0" if work.decode_tokens else str(work.prompt_tokens),
            "--n-gen": ",".join([str(work.decode_tokens)] * rounds),
            "--n-depth": str(work.depth),
            "--repetitions": "1",
            "--delay": str(int(rounds > 1)),  # so that it is stopped before its clock starts
            "--output": "jsonl",
            **loading,
            **{flag: ",".join(values) for flag, values in grid.items()},
        }
        # Its warm-up is one token before decoding, but the whole of a prompt. Ours has none either.
        warmup = [] if work.depth else ["--no-warmup"]
        words = [word for pair in flags.items() for word in pair]
        return [str(self.folder / "bin/llama-bench"), *words, *warmup]
