"""The rows and their targets."""

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks.speed.peer import Grid
from benchmarks.speed.work import Work

ATTENTION: Grid = {"--flash-attn": ["1", "0"]}
DECODE_FLAGS: Grid = {"--repack": ["1", "0"], **ATTENTION}
PROMPT_FLAGS: Grid = {"--ubatch-size": ["256", "512"], **DECODE_FLAGS}
LONG_PROMPT_FLAGS: Grid = {**PROMPT_FLAGS, "--ubatch-size": ["512", "2048"]}

SAMPLED = Work(32, 127, 128)  # tokens 129 to 256
SHORT_SAMPLED = Work(32, 7, 32)  # tokens 9 to 40


@dataclass(frozen=True)
class Row:
    work: Work
    at_least: dict[str, float] = field(default_factory=dict)  # any one of these is enough
    at_most: dict[str, float] = field(default_factory=dict)
    method: Literal["alternate", "at_depth", "from_cold", "side_by_side", "idle"] = "alternate"
    budget: str | None = None  # None is resident
    rounds: int = 3
    grid: Grid | None = None  # llama.cpp's flags to try in the first round
    full_grid: Grid | None = None  # the same, with --all-flags


def _decode(work: Work, budget: str | None = None, **at_least: float) -> Row:
    return Row(work, at_least, budget=budget, grid=ATTENTION, full_grid=DECODE_FLAGS)


_GRANITE = {
    "decode": Row(Work(32, 0, 128), {"ratio": 1.25}, rounds=5, grid=DECODE_FLAGS),
    "prompt": Row(Work(512), {"ratio": 1.6}, grid=DECODE_FLAGS, full_grid=PROMPT_FLAGS),
    "depth": Row(
        Work(4000, 0, 64),
        {"ratio": 1.25},
        method="at_depth",
        rounds=5,
        grid=ATTENTION,
        full_grid=DECODE_FLAGS,
    ),
}
_LEVEL = {name: replace(_GRANITE[name], at_least={"ratio": 1.0}) for name in ("decode", "prompt")}

ROWS: dict[str, dict[str, Row]] = {
    "granite-Q4_K_M": _GRANITE,
    "granite-Q4_0": {
        **_GRANITE,
        "two-engines": Row(Work(1, 0, 128), {"ratio": 0.8}, method="side_by_side"),
        "idle": Row(Work(1, 0, 8), at_most={"share_of_core": 0.005}, method="idle", rounds=1),
    },
    **{f"granite-{quant}": _LEVEL for quant in ("Q2_K", "IQ2_XS", "IQ3_XXS", "IQ4_XS")},
    "gemma": {
        "resident": _decode(SAMPLED, ratio=1.25),
        "8GiB": _decode(SAMPLED, "8GiB", ratio=1.0),
        "4GiB": _decode(SAMPLED, "4GiB", share_of_limit=0.7, ratio=0.65),
        "2GiB": Row(SHORT_SAMPLED, {"share_of_limit": 0.85}, budget="2GiB"),
        "prompt": Row(
            Work(2048),
            {"ratio": 1.3},
            budget="4GiB",
            rounds=1,
            grid=ATTENTION,
            full_grid=LONG_PROMPT_FLAGS,
        ),
    },
    "qwen-35b-16": {
        "decode": Row(SAMPLED, {"ratio": 1.25}, grid=DECODE_FLAGS),
        "prompt": Row(Work(512), {"ratio": 1.6}, grid=DECODE_FLAGS, full_grid=PROMPT_FLAGS),
    },
    "qwen-397b-8": {
        "cold": Row(
            Work(1, 0, 127),
            {"ratio": 1.5},
            method="from_cold",
            budget="16GiB",
            rounds=1,
            grid={"--flash-attn": ["1"]},  # two of its layers attend, over 128 tokens at most
            full_grid=ATTENTION,
        ),
    },
}
