"""Estimates the time that a helping GPU takes off a prefill step, from its race with the CPU."""

import math
from collections.abc import Mapping, Sequence

from ouzel.backends.offload.gpu import TYPES_WITHOUT_KERNEL
from ouzel.diagnostics.plan.microbenchmarks import ArithmeticCosts
from ouzel.diagnostics.plan.scenario import Scenario
from ouzel.formats import StoredTensor
from ouzel.graph import nodes
from ouzel.memory.inventory import stored_bytes

_FEWEST_MULTIPLICATIONS, _FEWEST_ROWS = 100e6, 12  # as in native/offload/offload.cpp


def saved_seconds(
    scenario: Scenario, arithmetic: ArithmeticCosts, speedups: Mapping[str, float]
) -> float:
    """`speedups` are by the race's kinds of work. The result is negative if the GPU is slower."""
    seconds = _offloaded_seconds(scenario, arithmetic)
    return sum(seconds.get(work, 0) * (1 - 1 / speedup) for work, speedup in speedups.items())


def _offloaded_seconds(scenario: Scenario, arithmetic: ArithmeticCosts) -> dict[str, float]:
    """What the CPU alone would take for the ops that go to the GPU."""
    program, rows = scenario.program, scenario.chunk_rows

    def product_seconds(matrices: Sequence[StoredTensor], all_rows: int, copies: int = 1) -> float:
        """The rows are spread over so many copies of the matrices, as over experts."""
        multiplications = all_rows * sum(math.prod(matrix.shape) for matrix in matrices)
        has_kernel = all(matrix.type.name not in TYPES_WITHOUT_KERNEL for matrix in matrices)
        is_offloaded = has_kernel and _is_worth(multiplications, all_rows // copies)
        return is_offloaded * stored_bytes(matrices) * all_rows * arithmetic.byte_and_row

    trunk = [op for op in program.all(nodes.Matmul) if not op.inputs[0].is_output]
    mixers = [*program.all(nodes.Attend), *program.all(nodes.AttendLatent)]
    seen = scenario.prompt_tokens // 2  # by an average row of the prompt
    worthy = [_is_worth(2 * op.inputs[0].width * rows * seen, rows) for op in mixers]
    return {
        "products": sum(product_seconds(op.matrices, rows) for op in trunk),
        "experts": sum(
            product_seconds(op.stored(0), rows * op.inputs[1].width, op.count)
            for op in program.all(nodes.Experts)
        ),
        "attention": rows * arithmetic.attention_in_prompt * sum(worthy) / max(1, len(worthy)),
    }


def _is_worth(multiplications: int, rows: int) -> bool:
    return multiplications >= _FEWEST_MULTIPLICATIONS and rows >= _FEWEST_ROWS
