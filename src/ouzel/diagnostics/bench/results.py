"""What `ouzel bench` reports. The fields are the keys of `--json`, so they never change."""

from dataclasses import dataclass, field
from typing import Literal

from ouzel.backends import Counters


@dataclass(frozen=True, kw_only=True)
class Machine:
    disk_bytes_per_second: float  # of direct random reads, over every copy of the model
    ram_bytes_per_second: float
    ram_probe_bytes: int
    gpu: str | None = None  # its name. The next two are None if the CPU decodes, with any helper
    link_bytes_per_second: float | None = None  # over PCIe, from pinned RAM to the GPU
    gpu_bytes_per_second: float | None = None  # of the GPU's own memory


@dataclass(frozen=True, kw_only=True)
class Decode:
    tokens: int
    seconds: float
    tokens_per_second: float
    disk_bytes_per_token: float
    unused_disk_bytes_per_token: float  # the part that was prefetched and never used
    weight_bytes_per_token: float
    to_gpu_bytes_per_token: float
    from_gpu_bytes_per_token: float
    hit_rate: float  # of picks that needed no read
    gpu_hit_rate: float | None  # of picks that were on the GPU already
    limit_tokens_per_second: float
    share_of_limit: float
    seconds_per_token: dict[str, float]  # where the time went; the parts add up to all of it


@dataclass(frozen=True, kw_only=True)
class Prefill:
    tokens: int  # that were processed, and not found in the prefix cache
    tokens_per_second: float
    disk_bytes: int
    link_bytes: int  # over PCIe, in both directions


@dataclass(frozen=True, kw_only=True)
class Run:
    budget_bytes: int
    gpu_budget_bytes: int | None
    backend: str
    load_seconds: float
    first_token_seconds: float  # without loading
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int | None  # sampled after prefill and at the end
    prompt: Prefill
    decode: Decode


@dataclass(frozen=True, kw_only=True)
class Interval:
    end_seconds: float  # since decoding began
    decode: Decode


@dataclass(frozen=True, kw_only=True)
class Throttling:
    verdict: Literal["steady", "throttles", "unclear"] = "unclear"
    cause: Literal["processor", "disk"] | None = None  # if it throttles
    slowdown: float | None = None  # the share of the speed lost; None if the run was too short
    noise: float | None = None  # the usual change from one interval to the next, as a share
    intervals: list[Interval]


@dataclass(frozen=True, kw_only=True)
class BenchReport:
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


@dataclass
class DecodeTotals:
    """Adds up decoded tokens, and the least time that the hardware would need for them."""

    machine: Machine
    tokens: int = 0
    seconds: float = 0.0
    limit_seconds: float = 0.0
    cost: Counters = field(default_factory=Counters)

    def add(self, seconds: float, cost: Counters) -> None:
        """Add a token. Each has its own limit, as one with no misses cannot read for the next."""
        self.tokens += 1
        self.seconds += seconds
        self.limit_seconds += _least_seconds(cost, self.machine)
        self.cost = self.cost.plus(cost)

    def result(self) -> Decode:
        mean = Counters._make(total / self.tokens for total in self.cost)
        in_steps = {
            "trunk": mean.trunk_seconds,
            "experts": mean.expert_seconds,
            "attention": mean.attention_seconds,
            "other_ops": mean.other_seconds,
            "gpu": mean.gpu_seconds,  # with PCIe; a GPU does not tell the four above apart
            "disk_wait": mean.disk_seconds,
        }
        between_steps = max(0.0, self.seconds / self.tokens - sum(in_steps.values()))

        def share_of_picks(hits: float) -> float:
            return hits / mean.expert_lookups if mean.expert_lookups else 1

        return Decode(
            tokens=self.tokens,
            seconds=self.seconds,
            tokens_per_second=self.tokens / self.seconds,
            disk_bytes_per_token=mean.disk_bytes,
            unused_disk_bytes_per_token=mean.unused_disk_bytes,
            weight_bytes_per_token=mean.weight_bytes,
            to_gpu_bytes_per_token=mean.to_gpu_bytes,
            from_gpu_bytes_per_token=mean.from_gpu_bytes,
            hit_rate=share_of_picks(mean.expert_hits),
            gpu_hit_rate=share_of_picks(mean.gpu_hits) if mean.gpu_seconds else None,
            limit_tokens_per_second=self.tokens / self.limit_seconds,
            share_of_limit=self.limit_seconds / self.seconds,
            seconds_per_token=in_steps | {"sampling": between_steps},
        )


def _least_seconds(cost: Counters, machine: Machine) -> float:
    """The time that the slowest of disk, PCIe and memory needs. PCIe is full duplex."""
    reading = (cost.disk_bytes - cost.unused_disk_bytes) / machine.disk_bytes_per_second
    if not (cost.gpu_seconds and machine.link_bytes_per_second and machine.gpu_bytes_per_second):
        return max(reading, cost.weight_bytes / machine.ram_bytes_per_second)
    copying = max(cost.to_gpu_bytes, cost.from_gpu_bytes) / machine.link_bytes_per_second
    return max(reading, copying, cost.weight_bytes / machine.gpu_bytes_per_second)
