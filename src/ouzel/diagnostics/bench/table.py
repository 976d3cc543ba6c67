"""The report of `ouzel bench` as text, within 100 columns."""

from ouzel.diagnostics.bench.results import BenchReport, Interval, Run, Throttling
from ouzel.diagnostics.layout import figure, table
from ouzel.sizes import format_size

_AMPLE_RAM_PROBE_BYTES = 256 << 20  # several times the cache that most CPUs give a process
_CPU_TIMES = ("trunk", "experts", "attention", "other ops", "disk wait", "sampling")
_GPU_TIMES = ("GPU", "disk wait", "sampling")


def format_report(report: BenchReport) -> str:
    parts = [_opening(report), table([_speed_row(run) for run in report.runs])]
    gpu_decodes = bool(report.machine.gpu_bytes_per_second)
    if report.machine.gpu:
        parts.append(table(list(map(_gpu_row if gpu_decodes else _helper_row, report.runs))))
    headings = _GPU_TIMES if gpu_decodes else _CPU_TIMES
    times = table([_time_row(run, headings) for run in report.runs])
    parts.append(f"Where a token's time went, in milliseconds:\n{times}")
    if throttling := report.throttling:
        parts += [table([_interval_row(one) for one in throttling.intervals]), _verdict(throttling)]
    return "\n\n".join(parts)


def _opening(report: BenchReport) -> str:
    machine, run = report.machine, report.runs[0]
    backends = " or ".join(dict.fromkeys(each.backend for each in report.runs))
    copies = f", over {1 + len(report.mirrors)} copies" if report.mirrors else ""
    lines = [
        f"disk: {machine.disk_bytes_per_second / 1e9:.2f} GB/s of direct reads{copies}",
        f"RAM:  {machine.ram_bytes_per_second / 1e9:.1f} GB/s on {report.threads} thread(s)",
        f"work: a prompt of {run.prompt.tokens} tokens, {report.warmup_tokens} to warm up and "
        f"{run.decode.tokens} timed ({backends})",
    ]
    if machine.link_bytes_per_second and machine.gpu_bytes_per_second:
        memory, pcie = machine.gpu_bytes_per_second / 1e9, machine.link_bytes_per_second / 1e9
        lines.insert(2, f"GPU:  {machine.gpu}, {memory:.0f} GB/s, over PCIe at {pcie:.1f} GB/s")
    elif machine.ram_probe_bytes < _AMPLE_RAM_PROBE_BYTES:
        probed = format_size(machine.ram_probe_bytes)
        lines[1] += f", over only {probed}, so the CPU's caches may flatter it;\n"
        lines[1] += "      give only larger budgets to measure it well"
    if machine.gpu and not machine.gpu_bytes_per_second:
        lines.insert(2, f"GPU:  {machine.gpu}, for prompts; decoding and its limit are the CPU's")
    if any(run.decode.share_of_limit > 1 for run in report.runs):
        lines.append("note: a run beat the limit, so a cache helped it or the machine was busy")
    return "\n".join(lines)


def _speed_row(run: Run) -> dict[str, str]:
    return {
        "\nbudget": format_size(run.budget_bytes),
        "prompt\ntokens/s": figure(run.prompt.tokens_per_second),
        "first\ntoken": f"{run.first_token_seconds:.2f} s",
        "decode\ntokens/s": figure(run.decode.tokens_per_second),
        "limit\ntokens/s": figure(run.decode.limit_tokens_per_second),
        "share of\nthe limit": f"{run.decode.share_of_limit:.0%}",
        "read\na token": format_size(run.decode.disk_bytes_per_token),
        "hit\nrate": f"{run.decode.hit_rate:.1%}",
        "peak\nmemory": format_size(run.peak_memory_bytes),
    }


def _gpu_row(run: Run) -> dict[str, str]:
    peak = run.peak_gpu_memory_bytes
    return {
        "\nbudget": format_size(run.budget_bytes),
        "GPU\nbudget": format_size(run.gpu_budget_bytes or 0),
        "peak GPU\nmemory": format_size(peak) if peak else "unknown",
        "GPU\nhit rate": f"{run.decode.gpu_hit_rate:.1%}",
        "to the GPU\na token": format_size(run.decode.to_gpu_bytes_per_token),
        "from the GPU\na token": format_size(run.decode.from_gpu_bytes_per_token),
        "over PCIe\nfor the prompt": format_size(run.prompt.link_bytes),
    }


def _helper_row(run: Run) -> dict[str, str]:
    """`auto` passes a helper over in a small budget, and one that fails is left out."""
    card_bytes = run.gpu_budget_bytes
    return {
        "\nbudget": format_size(run.budget_bytes),
        "\nback end": run.backend,
        "GPU\nbudget": format_size(card_bytes) if card_bytes else "none",
        "to the GPU\nfor the prompt": format_size(run.prompt.link_bytes),
    }


def _time_row(run: Run, headings: tuple[str, ...]) -> dict[str, str]:
    seconds = run.decode.seconds_per_token
    parts = {heading: seconds[heading.lower().replace(" ", "_")] for heading in headings}
    parts["all"] = sum(parts.values())
    milliseconds = {heading: f"{1000 * part:.1f}" for heading, part in parts.items()}
    return {"budget": format_size(run.budget_bytes), **milliseconds}


def _interval_row(interval: Interval) -> dict[str, str]:
    return {
        "until": _clock(interval.end_seconds),
        "tokens/s": figure(interval.decode.tokens_per_second),
        "read a token": format_size(interval.decode.disk_bytes_per_token),
        "hit rate": f"{interval.decode.hit_rate:.1%}",
        "share of the limit": f"{interval.decode.share_of_limit:.0%}",
    }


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
