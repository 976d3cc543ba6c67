"""Whether a machine slows down under a long load.

Tokens a second cannot tell, since they also follow the hit rate: a cache that is warming would hide
a slowdown, and a change of topic would look like one. So each interval is compared with the time
that its own arithmetic and its own reads would have taken at the pace of the first intervals.
"""

from itertools import pairwise
from statistics import median
from typing import Literal

from ouzel.diagnostics.bench.results import Decode, Interval, Machine, Throttling

_EARLY_INTERVALS = 3  # their median survives one that is disturbed, as the first often is
_FEWEST_INTERVALS = 8
_FEWEST_SECONDS = 60  # in less, a busy moment looks like throttling, and heat has not built up
_USUAL_INTERVALS = 12
_LONGEST_INTERVAL_SECONDS = 30
_NOTABLE_SLOWDOWN = 0.1
_NOISE_MARGIN = 3  # how many times the noise a slowdown must be


def interval_count(seconds: float) -> int:
    return max(_USUAL_INTERVALS, round(seconds / _LONGEST_INTERVAL_SECONDS))


def judge(intervals: list[Interval], machine: Machine) -> Throttling:
    if len(intervals) < _FEWEST_INTERVALS or intervals[-1].end_seconds < _FEWEST_SECONDS:
        return Throttling(
            verdict="unclear", cause=None, slowdown=None, noise=None, intervals=intervals
        )
    decodes = [interval.decode for interval in intervals]
    losses = _losses(decodes, machine)
    totals = [processor + disk for processor, disk in losses]
    late = slice(-max(_EARLY_INTERVALS, len(intervals) // 3), None)
    slowdown = median(totals[late])
    noise = median(abs(after - before) for before, after in pairwise(totals))

    verdict: Literal["steady", "throttles", "unclear"] = "unclear"
    cause: Literal["processor", "disk"] | None = None
    is_lasting = sorted(totals[late])[len(totals[late]) // 4] > _NOTABLE_SLOWDOWN
    if is_lasting and slowdown > _NOISE_MARGIN * noise:
        processor, disk = map(median, zip(*losses[late], strict=True))
        verdict, cause = "throttles", "processor" if processor > disk else "disk"
    elif max(slowdown, noise) <= _NOTABLE_SLOWDOWN:
        verdict = "steady"
    return Throttling(
        verdict=verdict, cause=cause, slowdown=slowdown, noise=noise, intervals=intervals
    )


def _losses(decodes: list[Decode], machine: Machine) -> list[tuple[float, float]]:
    """The shares of each interval's time that a slower processor and a slower disk added."""
    early = decodes[:_EARLY_INTERVALS]
    busy_per_byte = median(_busy_seconds(d, machine) / d.weight_bytes_per_token for d in early)
    wait_per_byte = median(
        d.seconds_per_token.disk_wait / max(1, d.disk_bytes_per_token) for d in early
    )
    # Arithmetic hides a few reads, but not many, so more reads may each wait as long as this.
    wait_per_byte = max(wait_per_byte, 1 / machine.disk_bytes_per_second)
    losses = []
    for d in decodes:
        processor = _busy_seconds(d, machine) - busy_per_byte * d.weight_bytes_per_token
        disk = max(0, d.seconds_per_token.disk_wait - wait_per_byte * d.disk_bytes_per_token)
        losses.append((processor * d.tokens_per_second, disk * d.tokens_per_second))
    return losses


def _busy_seconds(decode: Decode, machine: Machine) -> float:
    """Without the copies to a GPU, which follow the hit rate as reads do."""
    link = machine.link_bytes_per_second
    copying = decode.to_gpu_bytes_per_token / link if link else 0
    return 1 / decode.tokens_per_second - decode.seconds_per_token.disk_wait - copying
