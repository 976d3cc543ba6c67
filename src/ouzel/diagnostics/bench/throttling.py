"""Whether a machine slows down under a long load.

Tokens a second cannot tell, since they also follow the hit rate: a cache that is warming would hide
a slowdown, and a change of topic would look like one. So each interval is compared with the time
that its own arithmetic and its own reads would have taken at the speed of the first intervals.
"""

from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import Literal

from ouzel.diagnostics.bench.results import Decode, Interval, Machine, Throttling

_EARLY_INTERVALS = 3  # their median survives one that is disturbed, as the first often is
_FEWEST_INTERVALS = 8
_FEWEST_SECONDS = 60  # in less, a busy moment looks like throttling, and heat has not built up
_NOTABLE_SLOWDOWN = 0.1
_NOISE_MARGIN = 3  # how many times the noise a slowdown must be


def judge(intervals: list[Interval], machine: Machine) -> Throttling:
    if len(intervals) < _FEWEST_INTERVALS or intervals[-1].end_seconds < _FEWEST_SECONDS:
        return Throttling(intervals=intervals)
    decodes = [interval.decode for interval in intervals]
    losses = _losses(decodes, machine)
    totals = [processor + disk for processor, disk in losses]
    late = slice(-max(_EARLY_INTERVALS, len(intervals) // 3), None)
    slowdown = median(totals[late])
    noise = median(abs(after - before) for before, after in pairwise(totals))

    unclear = Throttling(slowdown=slowdown, noise=noise, intervals=intervals)
    is_lasting = sorted(totals[late])[len(totals[late]) // 4] > _NOTABLE_SLOWDOWN
    if is_lasting and slowdown > _NOISE_MARGIN * noise:
        processor, disk = map(median, zip(*losses[late], strict=True))
        cause: Literal["processor", "disk"] = "processor" if processor > disk else "disk"
        return replace(unclear, verdict="throttles", cause=cause)
    is_steady = max(slowdown, noise) <= _NOTABLE_SLOWDOWN
    return replace(unclear, verdict="steady") if is_steady else unclear


def _losses(decodes: list[Decode], machine: Machine) -> list[tuple[float, float]]:
    """The shares of each interval's time that a slower processor and a slower disk added."""
    early = decodes[:_EARLY_INTERVALS]
    busy_per_byte = median(_busy_seconds(d, machine) / d.weight_bytes_per_token for d in early)
    wait_per_byte = median(
        d.seconds_per_token["disk_wait"] / max(1, d.disk_bytes_per_token) for d in early
    )
    # Arithmetic hides a few reads, but not many, so more reads may each wait as long as this.
    wait_per_byte = max(wait_per_byte, 1 / machine.disk_bytes_per_second)
    losses = []
    for d in decodes:
        processor = _busy_seconds(d, machine) - busy_per_byte * d.weight_bytes_per_token
        disk = max(0, d.seconds_per_token["disk_wait"] - wait_per_byte * d.disk_bytes_per_token)
        losses.append((processor * d.tokens_per_second, disk * d.tokens_per_second))
    return losses


def _busy_seconds(decode: Decode, machine: Machine) -> float:
    """A token's time without disk waits and PCIe copies, both of which follow the hit rate."""
    pcie = machine.link_bytes_per_second
    copying = decode.to_gpu_bytes_per_token / pcie if pcie else 0
    return 1 / decode.tokens_per_second - decode.seconds_per_token["disk_wait"] - copying
