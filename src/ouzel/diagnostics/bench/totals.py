"""Sums over decoded tokens, and the limit that the hardware sets for them."""

from collections import defaultdict

from ouzel.backends import Counters
from ouzel.diagnostics.bench.results import Decode, Machine, TokenSeconds


class DecodeTotals:
    def __init__(self, machine: Machine) -> None:
        self.tokens = 0
        self._machine = machine
        self._seconds = self._limit_seconds = 0.0
        self._sums: defaultdict[str, float] = defaultdict(float)

    def add(self, seconds: float, cost: Counters) -> None:
        """One token. Its limit is its own: a token with no misses cannot read for the next."""
        self.tokens += 1
        self._seconds += seconds
        self._limit_seconds += _least_seconds(cost, self._machine)
        for name, value in cost._asdict().items():
            self._sums[name] += value

    def result(self) -> Decode:
        mean = {name: total / self.tokens for name, total in self._sums.items()}
        in_steps = {
            "trunk": mean["trunk_seconds"],
            "experts": mean["expert_seconds"],
            "attention": mean["attention_seconds"],
            "other_ops": mean["other_seconds"],
            "gpu": mean["gpu_seconds"],
            "disk_wait": mean["disk_seconds"],
        }
        between_steps = max(0.0, self._seconds / self.tokens - sum(in_steps.values()))

        def share_of_picks(name: str) -> float:
            return mean[name] / mean["expert_lookups"] if mean["expert_lookups"] else 1

        return Decode(
            tokens=self.tokens,
            seconds=self._seconds,
            tokens_per_second=self.tokens / self._seconds,
            disk_bytes_per_token=mean["disk_bytes"],
            unused_disk_bytes_per_token=mean["unused_disk_bytes"],
            weight_bytes_per_token=mean["weight_bytes"],
            to_gpu_bytes_per_token=mean["to_gpu_bytes"],
            from_gpu_bytes_per_token=mean["from_gpu_bytes"],
            hit_rate=share_of_picks("expert_hits"),
            gpu_hit_rate=share_of_picks("gpu_hits") if mean["gpu_seconds"] else None,
            limit_tokens_per_second=self.tokens / self._limit_seconds,
            share_of_limit=self._limit_seconds / self._seconds,
            seconds_per_token=TokenSeconds(**in_steps, sampling=between_steps),
        )


def _least_seconds(cost: Counters, machine: Machine) -> float:
    """The slowest part sets it. A link carries both directions at once."""
    reading = (cost.disk_bytes - cost.unused_disk_bytes) / machine.disk_bytes_per_second
    if not (cost.gpu_seconds and machine.link_bytes_per_second and machine.gpu_bytes_per_second):
        return max(reading, cost.weight_bytes / machine.ram_bytes_per_second)
    copying = max(cost.to_gpu_bytes, cost.from_gpu_bytes) / machine.link_bytes_per_second
    return max(reading, copying, cost.weight_bytes / machine.gpu_bytes_per_second)
