"""The figures. These names are those of `ouzel plan --json`, so they never change."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Estimate:
    budget_bytes: int
    peak_memory_bytes: int
    longest_context: int
    prompt_tokens_per_second: float
    decode_tokens_per_second: float
    disk_bytes_per_token: float
    hit_rate: float
    cached_share: float  # of the experts
    memory: dict[str, int]  # the bytes of each part of the budget, while decoding
    to_gpu_bytes_per_token: float | None = None  # these are None on the CPU
    gpu_hit_rate: float | None = None
    gpu_cached_share: float | None = None  # the part of `cached_share` that is on the GPU
    gpu_memory: dict[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class PlanReport:
    model: str
    trunk_bytes: int
    expert_bytes: int
    download_bytes: int
    free_disk_bytes: int
    available_memory_bytes: int
    disk_bytes_per_second: float
    threads: int
    backend: str
    context_tokens: int  # of the conversation that the estimates are for
    smallest_budget_bytes: int
    budget_bytes: int  # that was asked for, or the default; one of the estimates has it
    estimates: list[Estimate]
    gpu: str | None = None  # its name; these are None on the CPU
    link_bytes_per_second: float | None = None
    gpu_bytes_per_second: float | None = None
    smallest_gpu_budget_bytes: int | None = None  # beside `budget_bytes`
    gpu_budget_bytes: int | None = None  # of every estimate
