"""The peers' side, through the llama-bench of llama.cpp or of a fork."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

from benchmarks.speed.work import Work
from ouzel import OuzelError
from ouzel.memory.limits import available_bytes
from ouzel.sizes import format_size

Flags = dict[str, str]
Grid = Mapping[str, Sequence[str]]  # every combination is tried
PROGRAM = "program"  # the key among the flags that says which llama-bench gets the others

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
class Peers:
    """Unless they are `mapped`, weights are copied into the process, and so stay resident."""

    programs: Sequence[str]
    path: Path
    threads: int

    def best(self, work: Work, grid: Grid, *, mapped: bool = False) -> StepTiming:
        """The fastest of the grid."""
        timings = []
        for program in grid[PROGRAM]:
            timings += self._timings(work, {**grid, PROGRAM: [program]}, mapped, rounds=1)
        for timing in timings if len(timings) > 1 else ():
            print(f"  {timing.tokens_per_second:8.2f}", *timing.flags.items(), file=sys.stderr)
        return max(timings, key=lambda timing: timing.tokens_per_second)

    def in_turns(self, work: Work, flags: Flags, rounds: int) -> Generator[StepTiming, None, None]:
        """A timing for each round. Nothing runs between them."""
        return self._timings(work, only(flags), False, rounds)

    def _timings(
        self, work: Work, grid: Grid, mapped: bool, rounds: int
    ) -> Generator[StepTiming, None, None]:
        if not mapped and (nbytes := self.path.stat().st_size) > available_bytes():
            raise OuzelError(f"a peer needs {format_size(nbytes)} of free memory to be resident")
        (program,) = grid[PROGRAM]
        tried = {flag: values for flag, values in grid.items() if flag != PROGRAM}
        usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
        results = _fork_results if "--run-time-repack" in usage else _results
        command = [program, "--model", str(self.path), "--threads", str(self.threads)]
        with closing(results([*command, "--repetitions", "1"], work, tried, mapped, rounds)) as all:
            for result in all:
                flags = {flag: str(int(result[_FIELDS[flag]])) for flag in tried}
                yield StepTiming(result["avg_ts"], {PROGRAM: program, **flags})


def _results(
    command: list[str], work: Work, grid: Grid, mapped: bool, rounds: int
) -> Generator[dict[str, float], None, None]:
    """From one process, which computes the depth once, and is stopped between the rounds."""
    flags = {
        "--n-prompt": "0" if work.decode_tokens else str(work.prompt_tokens),
        "--n-gen": ",".join([str(work.decode_tokens)] * rounds),
        "--n-depth": str(work.depth),
        "--delay": str(int(rounds > 1)),  # so that it is stopped before its clock starts
        "--output": "jsonl",
        "--load-mode": "mmap" if mapped else "none",
        **({"--repack": "0"} if mapped else {"--lazy-mode": "off"}),
        **{flag: ",".join(values) for flag, values in grid.items()},
    }
    # Its warm-up is one token before decoding, but the whole of a prompt. Ours has none either.
    warmup = [] if work.depth else ["--no-warmup"]
    with _running([*command, *chain(*flags.items()), *warmup]) as process:
        for line in process.stdout or ():
            if rounds > 1:
                os.kill(process.pid, signal.SIGSTOP)
            yield json.loads(line)
            process.send_signal(signal.SIGCONT)


def _fork_results(
    command: list[str], work: Work, grid: Grid, mapped: bool, rounds: int
) -> Generator[dict[str, float], None, None]:
    """For ik_llama.cpp's flags. Each result takes a process, since it prints only as it ends."""
    test = ["-gp", f"{work.depth},{work.decode_tokens}"] if work.depth else []
    for tried in combinations(grid) * rounds:
        flags = {
            "--n-prompt": "0" if work.decode_tokens else str(work.prompt_tokens),
            "--n-gen": "0" if work.depth else str(work.decode_tokens),
            "--mmap": str(int(mapped)),
            "--warmup": str(int(work.depth > 0)),
            "--output": "json",
            **{flag.replace("repack", "run-time-repack"): value for flag, value in tried.items()},
        }
        with _running([*command, *chain(*flags.items()), *test]) as process:
            output, _ = process.communicate()
        yield json.JSONDecoder().raw_decode(output, output.index("{"))[0]


@contextmanager
def _running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with (
        tempfile.TemporaryFile("w+") as complaints,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints, text=True) as process,
    ):
        try:
            yield process
            if status := process.wait():
                complaints.seek(0)
                last = complaints.read().strip().rpartition("\n")[2]
                raise OuzelError(f"{command[0]} ended with status {status}: {last}")
        finally:
            process.kill()
