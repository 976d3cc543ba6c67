"""A report for people, within 100 columns."""

from dataclasses import asdict

from ouzel.diagnostics.bench.layout import figure, table
from ouzel.diagnostics.bench.probe import AMPLE_RAM_PROBE_BYTES
from ouzel.diagnostics.bench.results import Report, Run, Throttling
from ouzel.sizes import format_size

_SPEED_HEADS = (
    "\nbudget", "prompt\ntokens/s", "first\ntoken", "decode\ntokens/s", "limit\ntokens/s",
    "share of\nthe limit", "read\na token", "hit\nrate", "peak\nmemory",
)  # fmt: skip
_GPU_HEADS = (
    "\nbudget", "GPU\nbudget", "peak GPU\nmemory", "GPU\nhit rate", "to the GPU\na token",
    "from the GPU\na token", "over the link\nfor the prompt",
)  # fmt: skip
_CPU_TIMES = ("trunk", "experts", "attention", "other ops", "disk wait", "sampling")
_GPU_TIMES = ("GPU", "disk wait", "sampling")
_INTERVAL_HEADS = ("until", "tokens/s", "read a token", "hit rate", "share of the limit")


def format_report(report: Report) -> str:
    heads = _GPU_TIMES if report.machine.gpu else _CPU_TIMES
    times = table(("budget", *heads, "all"), [_time_row(run, heads) for run in report.runs])
    parts = [
        _opening(report),
        table(_SPEED_HEADS, [_speed_row(run) for run in report.runs]),
        f"Where a token's time went, in milliseconds:\n{times}",
    ]
    if report.machine.gpu:
        parts.insert(2, table(_GPU_HEADS, [_gpu_row(run) for run in report.runs]))
    if report.throttling:
        parts += [_intervals(report.throttling), _verdict(report.throttling)]
    return "\n\n".join(parts)


def _opening(report: Report) -> str:
    machine, run = report.machine, report.runs[0]
    copies = f", over {1 + len(report.mirrors)} copies" if report.mirrors else ""
    lines = [
        f"disk: {machine.disk_bytes_per_second / 1e9:.2f} GB/s of direct reads{copies}",
        f"RAM:  {machine.ram_bytes_per_second / 1e9:.1f} GB/s on {report.threads} thread(s)",
        f"work: a prompt of {run.prompt.tokens} tokens, {report.warmup_tokens} to warm up and "
        f"{run.decode.tokens} timed ({run.backend})",
    ]
    if machine.link_bytes_per_second and machine.gpu_bytes_per_second:
        memory, link = machine.gpu_bytes_per_second / 1e9, machine.link_bytes_per_second / 1e9
        lines.insert(2, f"GPU:  {machine.gpu}, {memory:.0f} GB/s, over a link of {link:.1f} GB/s")
    elif machine.ram_probe_bytes < AMPLE_RAM_PROBE_BYTES:
        probed = format_size(machine.ram_probe_bytes)
        lines[1] += f", over only {probed}, so the CPU's caches may flatter it;\n"
        lines[1] += "      give only larger budgets to measure it well"
    if any(run.decode.share_of_limit > 1 for run in report.runs):
        lines.append("note: a run beat the limit, so a cache helped it or the machine was busy")
    return "\n".join(lines)


def _speed_row(run: Run) -> list[str]:
    return [
        format_size(run.budget_bytes),
        figure(run.prompt.tokens_per_second),
        f"{run.first_token_seconds:.2f} s",
        figure(run.decode.tokens_per_second),
        figure(run.decode.limit_tokens_per_second),
        f"{run.decode.share_of_limit:.0%}",
        format_size(run.decode.disk_bytes_per_token),
        f"{run.decode.hit_rate:.1%}",
        format_size(run.peak_memory_bytes),
    ]


def _gpu_row(run: Run) -> list[str]:
    return [
        format_size(run.budget_bytes),
        format_size(run.gpu_budget_bytes or 0),
        format_size(run.peak_gpu_memory_bytes) if run.peak_gpu_memory_bytes else "unknown",
        f"{run.decode.gpu_hit_rate:.1%}",
        format_size(run.decode.to_gpu_bytes_per_token),
        format_size(run.decode.from_gpu_bytes_per_token),
        format_size(run.prompt.link_bytes),
    ]


def _time_row(run: Run, heads: tuple[str, ...]) -> list[str]:
    seconds = asdict(run.decode.seconds_per_token)
    parts = [seconds[head.lower().replace(" ", "_")] for head in heads]
    return [format_size(run.budget_bytes), *(f"{1000 * s:.1f}" for s in (*parts, sum(parts)))]


def _intervals(throttling: Throttling) -> str:
    rows = [
        [
            _clock(interval.end_seconds),
            figure(interval.decode.tokens_per_second),
            format_size(interval.decode.disk_bytes_per_token),
            f"{interval.decode.hit_rate:.1%}",
            f"{interval.decode.share_of_limit:.0%}",
        ]
        for interval in throttling.intervals
    ]
    return table(_INTERVAL_HEADS, rows)


def _verdict(throttling: Throttling) -> str:
    slowdown, noise = throttling.slowdown, throttling.noise
    if slowdown is None or noise is None:
        return "The run was too short to tell whether this machine throttles; raise --minutes."
    if throttling.verdict == "throttles":
        return (
            f"This machine throttles: the same work ran {slowdown:.0%} slower at the end than at "
            f"the start,\nmostly because of the {throttling.cause}."
        )
    if throttling.verdict == "steady":
        return f"This machine did not throttle in {_clock(throttling.intervals[-1].end_seconds)}."
    return (
        f"The speed was too uneven to tell whether this machine throttles: it changed by "
        f"{-slowdown:+.0%} in all,\nand by {noise:.0%} from one interval to the next. "
        "Close other programs, or raise --minutes."
    )


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s"
