"""What a model's arithmetic and its expert cache's misses cost on this machine, in seconds."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ouzel.diagnostics.microbenchmarks import programs
from ouzel.diagnostics.microbenchmarks.microbenchmark import MOST_ROWS, Microbenchmark
from ouzel.formats import LocalFile
from ouzel.graph import Program, nodes
from ouzel.llm.config import EngineConfig
from ouzel.memory.inventory import stored_bytes
from ouzel.memory.plan import FEWEST_SLOTS


@dataclass(frozen=True, kw_only=True)
class ArithmeticCosts:
    """Seconds: of matrix products for each byte of weights, and of all the other ops."""

    byte: float  # however many rows use it
    byte_and_row: float  # for each row that uses it, on top of that
    other_ops: float  # for a token at the end of the context
    other_ops_in_prompt: float  # for a row of a prompt that fills half of it


@dataclass(frozen=True, kw_only=True)
class MissCosts:
    """Seconds for each byte of an expert that is not cached: reading it, and computing with it."""

    byte: float = 0
    byte_in_fewest_slots: float = 0  # where reads can hardly overlap


def time_arithmetic(program: Program, config: EngineConfig, context: int) -> ArithmeticCosts:
    """Time the model's ops on weights that are all zeros, so that none of its files is read."""
    sample, config = programs.sample_products(program), replace(config, mirror=())
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "zeros")).open("wb") as file:
            file.truncate(max(matrix.nbytes for matrices in sample for matrix in matrices))
        with Microbenchmark(programs.multiplying(sample, LocalFile(path)), config) as benchmark:
            alone, together = benchmark.step_seconds(1), benchmark.step_seconds(MOST_ROWS)
    sampled_bytes = sum(map(stored_bytes, sample))
    row_seconds = max(0.0, together - alone) / (MOST_ROWS - 1)

    with Microbenchmark(programs.without_weights(program), config, context) as benchmark:
        return ArithmeticCosts(
            byte=max(0.0, alone - row_seconds) / sampled_bytes,
            byte_and_row=row_seconds / sampled_bytes,
            other_ops=benchmark.step_seconds(1, context),
            other_ops_in_prompt=benchmark.step_seconds(MOST_ROWS, context // 4) / MOST_ROWS,
        )


def time_misses(program: Program, config: EngineConfig, stand_in: Path | None) -> MissCosts:
    """Time cache misses, reading experts from the model's files or else from a `stand_in` file."""
    if not (layers := program.all(nodes.Experts)):
        return MissCosts()
    if stand_in:
        config = replace(config, mirror=())
    routed = programs.routed_at_random(program, LocalFile(stand_in) if stand_in else None)

    def byte_seconds(slots: int) -> float:
        with Microbenchmark(routed, config, slots=slots) as benchmark:
            before, seconds = benchmark.backend.counters(), sum(benchmark.run_steps(1))
            return seconds / max(1, benchmark.backend.counters().since(before).disk_bytes)

    ample_slots = 2 * layers[0].inputs[1].width
    return MissCosts(
        byte=byte_seconds(ample_slots), byte_in_fewest_slots=byte_seconds(FEWEST_SLOTS)
    )
