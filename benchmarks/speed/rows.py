"""The rows and their targets."""

from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks.speed.peer import Grid
from benchmarks.speed.slow_drive import SlowDrive
from benchmarks.speed.work import Work

ATTENTION: Grid = {"--flash-attn": ["1", "0"]}
REPACKING: Grid = {"--repack": ["1", "0"], "--flash-attn": ["1"]}
DECODE_FLAGS: Grid = {**REPACKING, **ATTENTION}
PROMPT_FLAGS: Grid = {"--ubatch-size": ["256", "512"], **DECODE_FLAGS}
LONG_PROMPT_FLAGS: Grid = {**PROMPT_FLAGS, "--ubatch-size": ["512", "2048"]}

SAMPLED = Work(32, 127, 128)  # tokens 129 to 256
SHORT_SAMPLED = Work(32, 7, 32)  # tokens 9 to 40
LAPTOP_DRIVE = SlowDrive(bytes_per_second=1.5e9, latency_seconds=100e-6)


@dataclass(frozen=True)
class Row:
    work: Work
    at_least: dict[str, float] = field(default_factory=dict)
    at_most: dict[str, float] = field(default_factory=dict)
    method: Literal["alternate", "at_depth", "from_cold", "side_by_side", "idle"] = "alternate"
    budget: str | None = None  # None is resident
    drive: SlowDrive | None = None  # None is this machine's own
    rounds: int = 3
    grid: Grid | None = None  # the peers' flags to try in the first round
    full_grid: Grid | None = None  # the same, with --all-flags


def _decode(work: Work, budget: str | None = None, **at_least: float) -> Row:
    return Row(work, at_least, budget=budget, grid=REPACKING, full_grid=DECODE_FLAGS)


_GRANITE = {
    "decode": Row(Work(32, 0, 128), {"ratio": 1.15}, rounds=5, grid=DECODE_FLAGS),
    "prompt": Row(Work(512), {"ratio": 2.0}, rounds=5, grid=DECODE_FLAGS, full_grid=PROMPT_FLAGS),
}
_LEVEL = {name: replace(row, at_least={"ratio": 1.0}) for name, row in _GRANITE.items()}

ROWS: dict[str, dict[str, Row]] = {
    "granite-Q4_K_M": {
        **_GRANITE,
        "long-prompt": Row(Work(8192), {"ratio": 2.0}, grid=REPACKING, full_grid=LONG_PROMPT_FLAGS),
        "depth": replace(_decode(Work(8192, 0, 64), ratio=1.25), method="at_depth"),
    },
    "granite-Q4_0": {
        **_GRANITE,
        "two-engines": Row(Work(1, 0, 128), {"ratio": 0.8}, method="side_by_side"),
        "idle": Row(Work(1, 0, 8), at_most={"share_of_core": 0.005}, method="idle", rounds=1),
    },
    **{f"granite-{quant}": _LEVEL for quant in ("Q2_K", "IQ2_XS", "IQ3_XXS", "IQ4_XS")},
    "gemma": {
        "resident": _decode(SAMPLED, ratio=1.15, share_of_limit=0.75),
        "resident-prompt": Row(Work(512), {"ratio": 2.0}, grid=REPACKING, full_grid=PROMPT_FLAGS),
        "8GiB": _decode(SAMPLED, "8GiB", ratio=1.0),
        "4GiB": _decode(SAMPLED, "4GiB", ratio=0.65),
        "2GiB": Row(SHORT_SAMPLED, {"share_of_limit": 0.85}, budget="2GiB"),
        "4GiB-paced": Row(SAMPLED, {"hidden_share": 0.6}, budget="4GiB", drive=LAPTOP_DRIVE),
        "2GiB-paced": Row(
            SHORT_SAMPLED, {"share_of_limit": 0.9}, budget="2GiB", drive=LAPTOP_DRIVE
        ),
        "prompt": Row(
            Work(2048),
            {"ratio": 1.3},
            budget="4GiB",
            rounds=1,
            grid=REPACKING,
            full_grid=LONG_PROMPT_FLAGS,
        ),
    },
    "qwen-35b-16": {
        "decode": Row(SAMPLED, {"ratio": 1.25}, grid=DECODE_FLAGS),
        "prompt": Row(Work(512), {"ratio": 1.6}, grid=DECODE_FLAGS, full_grid=PROMPT_FLAGS),
    },
    "flash-next-8": {
        "decode": Row(SAMPLED, {"ratio": 1.15}, grid=DECODE_FLAGS),
        "prompt": Row(Work(512), {"ratio": 2.0}, grid=DECODE_FLAGS, full_grid=PROMPT_FLAGS),
        "quarter": Row(SAMPLED, {"share_of_limit": 0.65}, budget="2500MiB"),  # of its experts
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
