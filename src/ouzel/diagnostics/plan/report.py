"""An outlook for people, within 80 columns."""

from ouzel.diagnostics.bench.layout import bar, figure, table
from ouzel.diagnostics.plan.results import Estimate, PlanReport
from ouzel.sizes import format_size

_HEADS = (
    "\nbudget", "peak\nmemory", "experts\ncached", "hit\nrate", "read\na token",
    "prompt\ntokens/s", "decode\ntokens/s", "longest\ncontext",
)  # fmt: skip
_BAR_COLUMNS = 24


def format_plan(report: PlanReport) -> str:
    chosen = next(each for each in report.estimates if each.budget_bytes == report.budget_bytes)
    rows = [_row(each, is_chosen=each is chosen) for each in report.estimates]
    parts = [
        _opening(report),
        *_pictures(report, chosen),
        f"{_machine(report)}\n{table(_HEADS, rows)}",
        _closing(report, chosen),
    ]
    return "\n\n".join(parts)


def _opening(report: PlanReport) -> str:
    trunk, experts = format_size(report.trunk_bytes), format_size(report.expert_bytes)
    lines = [report.model, f"weights:  {trunk} that every token uses, and {experts} of experts"]
    if report.download_bytes:
        needed, free = format_size(report.download_bytes), format_size(report.free_disk_bytes)
        fits = report.download_bytes <= report.free_disk_bytes
        lines.append(f"download: {needed}, {'and' if fits else 'but only'} {free} is free")
    return "\n".join(lines)


def _pictures(report: PlanReport, estimate: Estimate) -> list[str]:
    held = estimate.memory["trunk"] / report.trunk_bytes
    notes = {
        "process": "Python and the tokenizer",
        "trunk": _trunk_note(held),
        "experts": f"{estimate.cached_share:.0%} of them",
        "state": f"for {report.context_tokens:,} tokens",
        "unused": "room for longer texts" if estimate.cached_share >= 1 else "",
    }
    if not (estimate.gpu_memory and report.gpu_budget_bytes):
        return [_picture("", estimate.budget_bytes, estimate.memory, notes)]

    share = estimate.gpu_cached_share or 0
    on_gpu = notes | {
        "process": "the driver and the kernels",
        "trunk": _trunk_note(estimate.gpu_memory["trunk"] / report.trunk_bytes),
        "experts": f"{share:.0%} of them",
        "unused": "room for longer texts" if share >= 1 else "",
    }
    in_ram = notes | {
        "process": "Python, tokenizer, driver",
        "trunk": "on its way to the GPU",
        "experts": f"{estimate.cached_share - share:.0%} more, and transit",
        "unused": "not needed" if estimate.cached_share >= 1 else "",
    }
    return [
        _picture(" on the GPU", report.gpu_budget_bytes, estimate.gpu_memory, on_gpu),
        _picture(" in RAM", estimate.budget_bytes, estimate.memory, in_ram),
    ]


def _trunk_note(held_share: float) -> str:
    return "all of it" if held_share >= 1 else f"{held_share:.0%} of it; the rest streams"


def _picture(place: str, budget_bytes: int, memory: dict[str, int], notes: dict[str, str]) -> str:
    sizes = dict(memory)
    if notes["unused"]:  # or else what is left is less than an expert
        sizes["unused"] = budget_bytes - sum(memory.values())
    lines = [
        f"  {name:11} {format_size(nbytes):>9}  "
        f"{bar(nbytes / budget_bytes, _BAR_COLUMNS)}  {notes.get(name, '')}".rstrip()
        for name, nbytes in sizes.items()
    ]
    return "\n".join([f"Where {format_size(budget_bytes)}{place} would go:", *lines])


def _machine(report: PlanReport) -> str:
    drive = f"a drive of {report.disk_bytes_per_second / 1e9:.2f} GB/s"
    if not (report.link_bytes_per_second and report.gpu_bytes_per_second):
        return f"To expect here ({report.threads} thread(s), {report.backend}, {drive}):"
    memory, link = report.gpu_bytes_per_second / 1e9, report.link_bytes_per_second / 1e9
    return (
        f"To expect on the {report.gpu} ({report.backend}), at each --memory,\n"
        f"with GPU memory of {memory:.0f} GB/s, a link of {link:.1f} GB/s and {drive}:"
    )


def _row(estimate: Estimate, *, is_chosen: bool) -> list[str]:
    return [
        "> " * is_chosen + format_size(estimate.budget_bytes),
        format_size(estimate.peak_memory_bytes),
        f"{estimate.cached_share:.0%}",
        f"{estimate.hit_rate:.0%}",
        format_size(estimate.disk_bytes_per_token),
        figure(estimate.prompt_tokens_per_second),
        figure(estimate.decode_tokens_per_second),
        f"{estimate.longest_context:,}",
    ]


def _closing(report: PlanReport, chosen: Estimate) -> str:
    lines = [
        f"These are estimates for a conversation of {report.context_tokens:,} tokens; "
        "--context sets another.",
        f"The smallest budget for `run` is --memory {report.smallest_budget_bytes >> 20}MiB; "
        "`chat` and `serve` need more.",
    ]
    if smallest := report.smallest_gpu_budget_bytes:
        copied = format_size(chosen.to_gpu_bytes_per_token or 0)
        hits = f"{chosen.gpu_hit_rate:.0%}"
        lines.insert(0, f"A token finds {hits} of its experts on the GPU; {copied} cross the link.")
        lines.append(f"The smallest on the GPU is --gpu-memory {smallest >> 20}MiB.")
    if chosen.budget_bytes > report.available_memory_bytes:
        swaps = "would" if chosen.peak_memory_bytes > report.available_memory_bytes else "could"
        available = format_size(report.available_memory_bytes)
        lines.append(f"Only {available} of memory is available now, so this budget {swaps} swap.")
    return "\n".join(lines)
