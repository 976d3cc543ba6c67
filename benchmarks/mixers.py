"""The speed of the large models' mixers on two threads, one layer each, at their real shapes.

python -m benchmarks.mixers
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from ouzel.graph import Tensor, ops, record
from tests.backends.bench import Bench
from tests.driving import Driver

CONTEXT, PROMPT_ROWS, ROUNDS = 4096, 32, 9

Rows = Callable[[int], Tensor]  # from a width to random rows


class Mixer(NamedTuple):
    name: str
    multiplications: int  # for a row at the end of the context
    forward: Callable[[Bench, Rows], Tensor]


def grouped(bench: Bench, rows: Rows) -> Tensor:
    return ops.attend(rows(32 * 128), rows(4 * 128), rows(4 * 128), 128, 0.1)


def latent(heads: int) -> Callable[[Bench, Rows], Tensor]:
    return lambda _, rows: ops.attend_latent(
        rows(heads * 576), ops.cache_latent(rows(576)), value_size=512, scale=0.05
    )


def indexer(bench: Bench, rows: Rows) -> Tensor:
    return ops.indexer_top_k(rows(32 * 128), rows(32), ops.cache_latent(rows(128)), 2048)


def absorbing(bench: Bench, rows: Rows) -> Tensor:
    matrices = [bench.weights("BF16", 128, 512)[0]] * 128
    return ops.head_matmul(rows(128 * 128), matrices, is_transposed=True)


def scan(bench: Bench, rows: Rows) -> Tensor:
    ones, groups = np.ones(64, np.float32), [head // 8 for head in range(64)]
    return ops.linear_attention(
        rows(8 * 128), rows(8 * 128), rows(64 * 64),
        dt_scores=rows(64), key_heads=groups, log_decays=-ones, dt_biases=ones,
    )  # fmt: skip


def by_channel(bench: Bench, rows: Rows) -> Tensor:
    x = rows(32 * 128)
    decays = ops.sigmoid(x) * -5
    return ops.kimi_delta_attention(x, x * 0.05, x, log_decays=decays, beta_scores=rows(32))


MIXERS = (
    Mixer("grouped attention, Qwen3 30B", 32 * 256 * CONTEXT, grouped),
    Mixer("latent attention, GLM 4.7 Flash", 20 * 1088 * CONTEXT, latent(20)),
    Mixer("latent attention, Kimi K2", 64 * 1088 * CONTEXT, latent(64)),
    Mixer("indexer, GLM 5", 32 * 128 * CONTEXT, indexer),
    Mixer("transposed BF16 heads, DeepSeek V3", 128 * 128 * 512, absorbing),
    Mixer("Mamba-2, Nemotron 3 Nano", 3 * 64 * 64 * 128, scan),
    Mixer("delta rule by channel, Ling 3", 4 * 32 * 128 * 128, by_channel),
)


def measure(bench: Bench, mixer: Mixer) -> list[float]:
    """The median seconds of a row alone and in a prompt. The context holds zeros."""

    def forward(tokens: Tensor) -> Tensor:
        x = mixer.forward(bench, lambda width: ops.embed(tokens, bench.normal(1, width)))
        return ops.matmul(ops.output_rows(x), bench.normal(1, x.width))

    driver = Driver(record(forward))
    state = driver.state()
    state.allocate([0] * CONTEXT, ())

    def step(rows: int) -> float:
        span, before = state.span([0] * rows, outputs=1), driver.backend.counters()
        driver.step([span])
        spent = driver.backend.counters().since(before)
        return (spent.attention_seconds + spent.trunk_seconds) / rows

    return [median(step(rows) for _ in range(ROUNDS)) for rows in (1, PROMPT_ROWS)]


def main() -> None:
    print(f"{'G multiplications/s':36} one row  a prompt")
    with tempfile.TemporaryDirectory() as folder:
        for mixer in MIXERS:
            alone, in_prompt = (
                mixer.multiplications / s / 1e9 for s in measure(Bench(Path(folder)), mixer)
            )
            print(f"{mixer.name:36} {alone:7.1f} {in_prompt:9.1f}")


if __name__ == "__main__":
    main()
