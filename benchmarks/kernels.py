"""The speed of single ops on two threads, with more weights or state than any cache holds.

python -m benchmarks.kernels
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from ouzel.formats import StoredTensor
from ouzel.graph import Program, Tensor, ops, record
from ouzel.memory.inventory import stored_bytes
from tests.backends.bench import Bench
from tests.driving import Driver

TYPES = ("Q4_0", "Q4_K", "Q8_0", "IQ4_XS", "MXFP4", "Q3_K", "IQ3_XXS", "Q2_K", "IQ2_XS", "IQ1_S")
ROUNDS = 9
PROMPT_ROWS = 128
WIDTH, PRODUCTS = 4096, 24  # square matrices
DELTA_LAYERS, KEY_HEADS, VALUE_HEADS, HEAD_SIZE = 30, 16, 32, 128  # as in Qwen3.5 35B


def repeated(bench: Bench, times: int, op: Callable[[Tensor, Tensor], Tensor]) -> Program:
    """`op` takes the tokens and the last result."""
    table = bench.normal(1, WIDTH)

    def forward(tokens: Tensor) -> Tensor:
        x = ops.embed(tokens, table)
        for _ in range(times):
            x = op(tokens, x)
        return ops.matmul(ops.output_rows(x), table)

    return record(forward)


def products(bench: Bench, matrix: StoredTensor) -> Program:
    return repeated(bench, PRODUCTS, lambda _, x: ops.matmul(x, matrix))


def delta_rules(bench: Bench) -> Program:
    key_table = bench.store(np.full((1, KEY_HEADS * HEAD_SIZE), HEAD_SIZE**-0.5, np.float32))
    score_table, inputs = bench.normal(1, VALUE_HEADS), {}

    def delta_rule(tokens: Tensor, x: Tensor) -> Tensor:
        if not inputs:
            inputs.update(keys=ops.embed(tokens, key_table), scores=ops.embed(tokens, score_table))
        return ops.linear_attention(
            inputs["keys"],
            inputs["keys"],
            x,
            dt_scores=inputs["scores"],
            beta_scores=inputs["scores"],
            key_heads=[head % KEY_HEADS for head in range(VALUE_HEADS)],
            log_decays=np.full(VALUE_HEADS, -0.1, np.float32),
            dt_biases=np.zeros(VALUE_HEADS, np.float32),
        )

    return repeated(bench, DELTA_LAYERS, delta_rule)


def stepper(program: Program) -> Callable[[int], float]:
    """From a number of rows to the seconds that one more step takes for each."""
    driver = Driver(program)
    state = driver.state()

    def step(rows: int) -> float:
        span = state.span([0] * rows, outputs=1)
        began = time.perf_counter()
        driver.step([span])
        state.commit(span)
        return (time.perf_counter() - began) / rows

    return step


def measure(programs: list[Program]) -> list[tuple[float, ...]]:
    """The median seconds of a row alone and in a prompt. The programs take turns."""
    steps = list(map(stepper, programs))
    columns = []
    for rows, rounds in ((1, 5 * ROUNDS), (PROMPT_ROWS, ROUNDS)):
        times = [[step(rows) for step in steps] for _ in range(rounds)]
        columns.append(list(map(median, zip(*times, strict=True))))
    return list(zip(*columns, strict=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench, shape = Bench(Path(folder)), (WIDTH, WIDTH)
        matrices = {name: bench.weights(name, *shape)[0] for name in TYPES}
        matrices |= {f"MLX {bits}": bench.affine(bits, shape) for bits in (4, 8)}
        programs = [*map(partial(products, bench), matrices.values()), delta_rules(bench)]
        *results, delta = measure(programs)

    print("type    one row, GB/s   a prompt, G multiplications/s")
    for (name, matrix), (alone, in_prompt) in zip(matrices.items(), results, strict=True):
        nbytes = PRODUCTS * stored_bytes([matrix])
        print(
            f"{name:7} {nbytes / alone / 1e9:13.1f} {PRODUCTS * WIDTH**2 / in_prompt / 1e9:31.1f}"
        )
    alone, in_prompt = (seconds * 1000 for seconds in delta)
    print(f"{DELTA_LAYERS} delta rules: {alone:.2f} ms for one row, {in_prompt:.2f} in a prompt")


if __name__ == "__main__":
    main()
