"""The figures. These names are those of `ouzel bench --json`, so they never change."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Machine:
    disk_bytes_per_second: float  # of direct random reads, over every copy of the model
    ram_bytes_per_second: float
    ram_probe_bytes: int
    gpu: str | None = None  # its name; this and the next two are None on the CPU
    link_bytes_per_second: float | None = None  # from pinned RAM to the GPU
    gpu_bytes_per_second: float | None = None  # of its own memory


@dataclass(frozen=True, kw_only=True)
class TokenSeconds:
    """Where a token's time went. The parts add up to all of it."""

    trunk: float
    experts: float
    attention: float
    other_ops: float
    gpu: float  # in place of those four, which a GPU does not tell apart; with the link's time
    disk_wait: float
    sampling: float  # and the rest of the work between steps


@dataclass(frozen=True, kw_only=True)
class Decode:
    tokens: int
    seconds: float
    tokens_per_second: float
    disk_bytes_per_token: float
    unused_disk_bytes_per_token: float  # of those: read ahead, and never used
    weight_bytes_per_token: float
    to_gpu_bytes_per_token: float
    from_gpu_bytes_per_token: float
    hit_rate: float  # of picks that needed no read
    gpu_hit_rate: float | None  # of picks that were on the GPU already
    limit_tokens_per_second: float
    share_of_limit: float
    seconds_per_token: TokenSeconds


@dataclass(frozen=True, kw_only=True)
class Prompt:
    tokens: int  # that were processed, and not found in the prompt cache
    tokens_per_second: float
    disk_bytes: int
    link_bytes: int  # to and from a GPU


@dataclass(frozen=True, kw_only=True)
class Run:
    budget_bytes: int
    gpu_budget_bytes: int | None
    backend: str
    load_seconds: float
    first_token_seconds: float  # without loading
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int | None  # the more of two looks: after the prompt, and at the end
    prompt: Prompt
    decode: Decode


@dataclass(frozen=True, kw_only=True)
class Interval:
    end_seconds: float  # since decoding began
    decode: Decode


@dataclass(frozen=True, kw_only=True)
class Throttling:
    verdict: Literal["steady", "throttles", "unclear"]
    cause: Literal["processor", "disk"] | None  # if it throttles
    slowdown: float | None  # the share of its speed that was lost; None if the run was too short
    noise: float | None  # the usual change from one interval to the next, as a share
    intervals: list[Interval]


@dataclass(frozen=True, kw_only=True)
class Report:
    model: str
    mirrors: list[str]
    threads: int
    kv_type: str
    context_tokens: int
    warmup_tokens: int
    seed: int
    machine: Machine
    runs: list[Run]
    throttling: Throttling | None
