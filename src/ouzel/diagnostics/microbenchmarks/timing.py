"""The costs of arithmetic and of misses, in seconds."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ouzel.diagnostics.microbenchmarks import programs
from ouzel.diagnostics.microbenchmarks.stage import MOST_ROWS, Stage
from ouzel.formats import LocalFile
from ouzel.graph import Program, nodes
from ouzel.llm.config import EngineConfig
from ouzel.memory.plan import FEWEST_SLOTS


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """A product costs something for each byte, and more for each row that uses it."""

    byte: float
    byte_and_row: float
    other_ops: float  # for a token at the end of the context
    other_ops_in_prompt: float  # for a row of a prompt that fills half of it


@dataclass(frozen=True, kw_only=True)
class Misses:
    """For each byte of an expert that has to be read: the wait, with its arithmetic."""

    byte: float = 0
    byte_in_fewest_slots: float = 0  # where reads can hardly overlap


def time_arithmetic(program: Program, config: EngineConfig, context: int) -> Arithmetic:
    """It reads nothing of the model."""
    sample, config = programs.sample_products(program), replace(config, mirror=())
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "zeros")).open("wb") as file:
            file.truncate(max(matrix.nbytes for matrices in sample for matrix in matrices))
        with Stage(programs.multiplying(sample, LocalFile(path)), config) as stage:
            alone, together = stage.step_seconds(1), stage.step_seconds(MOST_ROWS)
    sampled_bytes = sum(map(programs.stored_bytes, sample))
    row_seconds = max(0.0, together - alone) / (MOST_ROWS - 1)

    with Stage(programs.without_weights(program), config, context) as stage:
        return Arithmetic(
            byte=max(0.0, alone - row_seconds) / sampled_bytes,
            byte_and_row=row_seconds / sampled_bytes,
            other_ops=stage.step_seconds(1, context),
            other_ops_in_prompt=stage.step_seconds(MOST_ROWS, context // 4) / MOST_ROWS,
        )


def time_misses(program: Program, config: EngineConfig, stand_in: Path | None) -> Misses:
    """Experts are read from the model's files, or from a `stand_in` for them."""
    if not (layers := program.all(nodes.Experts)):
        return Misses()
    if stand_in:
        config = replace(config, mirror=())
    routed = programs.routed_at_random(program, LocalFile(stand_in) if stand_in else None)

    def byte_seconds(slots: int) -> float:
        with Stage(routed, config, slots=slots) as stage:
            before, seconds = stage.backend.counters(), sum(stage.run_steps(1))
            return seconds / max(1, stage.backend.counters().since(before).disk_bytes)

    ample_slots = 2 * layers[0].inputs[1].width
    return Misses(byte=byte_seconds(ample_slots), byte_in_fewest_slots=byte_seconds(FEWEST_SLOTS))
