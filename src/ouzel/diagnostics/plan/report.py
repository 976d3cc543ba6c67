"""The report of `ouzel plan`: its figures, and its text within 80 columns."""

import textwrap
from dataclasses import dataclass

from ouzel.diagnostics.layout import bar, figure, table
from ouzel.diagnostics.plan.image import ImageEstimate
from ouzel.diagnostics.plan.scenario import Estimate
from ouzel.sizes import format_size, in_mib

_BAR_COLUMNS = 24
_TOO_BUSY_SHARE = 0.15  # a desktop at rest takes less


@dataclass(frozen=True, kw_only=True)
class PlanReport:
    """The fields are the keys of `ouzel plan --json`, so they never change."""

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
    agent_prompt_tokens: int
    agent_seconds: float | None  # until its first answer begins, in `budget_bytes`, if it fits
    busy_share: float | None  # of the CPUs, that other programs took while they were timed
    gpu: str | None = None  # its name; these are None on the CPU, and some with a helper
    link_bytes_per_second: float | None = None  # of PCIe
    gpu_bytes_per_second: float | None = None
    smallest_gpu_budget_bytes: int | None = None  # that works together with `budget_bytes`
    gpu_budget_bytes: int | None = None  # of every estimate that uses the GPU
    smallest_helped_budget_bytes: int | None = None  # from which a GPU helps the CPU
    race_speedups: dict[str, float] | None = None  # of that GPU, if the estimates count on them
    image: ImageEstimate | None = None  # of a 12-megapixel photo, if the family reads images


def format_plan(report: PlanReport) -> str:
    chosen = next(each for each in report.estimates if each.budget_bytes == report.budget_bytes)
    rows = [_row(each, is_chosen=each is chosen) for each in report.estimates]
    speeds = f"{_machine(report)}\n{table(rows)}"
    charts = _memory_charts(report, chosen)
    parts = [_opening(report), *charts, speeds, _agent(report)]
    if report.image:
        parts.append(_image(report.image, chosen))
    return "\n\n".join([*parts, _closing(report, chosen)])


def _opening(report: PlanReport) -> str:
    trunk, experts = format_size(report.trunk_bytes), format_size(report.expert_bytes)
    lines = [report.model, f"weights:  {trunk} that every token uses, and {experts} of experts"]
    if report.download_bytes:
        needed, free = format_size(report.download_bytes), format_size(report.free_disk_bytes)
        fits = report.download_bytes <= report.free_disk_bytes
        lines.append(f"download: {needed}, {'and' if fits else 'but only'} {free} is free")
    return "\n".join(lines)


def _memory_charts(report: PlanReport, estimate: Estimate) -> list[str]:
    def notes(process: str, memory: dict[str, int], cached_share: float) -> dict[str, str]:
        held = memory["trunk"] / report.trunk_bytes
        whole = "all of it, and the draft head" if estimate.has_draft_head else "all of it"
        return {
            "process": process,
            "trunk": whole if held >= 1 else f"{held:.0%} of it; the rest streams",
            "experts": f"{cached_share:.0%} of them"
            if report.expert_bytes
            else "the model has none",
            "state": f"for {report.context_tokens:,} tokens",
            "unused": "room for longer texts" if cached_share >= 1 else "",
        }

    in_ram = notes("Python and the tokenizer", estimate.memory, estimate.cached_share)
    if report.smallest_helped_budget_bytes:
        in_ram["process"] = "Python, GPU driver, staging"
    if not (estimate.gpu_memory and report.gpu_budget_bytes):
        return [_chart("", estimate.budget_bytes, estimate.memory, in_ram)]
    if report.smallest_helped_budget_bytes:
        used = {name: nbytes for name, nbytes in estimate.gpu_memory.items() if nbytes}
        on_card = {"process": "the driver", "activations": "and tiles of weights", "unused": ""}
        if report.gpu_budget_bytes > (report.smallest_gpu_budget_bytes or 0):
            on_card["unused"] = "not needed"
        return [
            _chart(" on the GPU", report.gpu_budget_bytes, used, on_card),
            _chart(" in RAM", estimate.budget_bytes, estimate.memory, in_ram),
        ]

    share = estimate.gpu_cached_share or 0
    on_gpu = notes("the driver and the kernels", estimate.gpu_memory, share)
    in_ram |= {
        "process": "Python, tokenizer, driver",
        "trunk": "on its way to the GPU",
        "experts": f"{estimate.cached_share - share:.0%} more, and transit",
        "unused": "not needed" if estimate.cached_share >= 1 else "",
    }
    return [
        _chart(" on the GPU", report.gpu_budget_bytes, estimate.gpu_memory, on_gpu),
        _chart(" in RAM", estimate.budget_bytes, estimate.memory, in_ram),
    ]


def _chart(place: str, budget_bytes: int, memory: dict[str, int], notes: dict[str, str]) -> str:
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
    memory, pcie = report.gpu_bytes_per_second / 1e9, report.link_bytes_per_second / 1e9
    return (
        f"To expect on the {report.gpu} ({report.backend}), at each --memory,\n"
        f"with GPU memory of {memory:.0f} GB/s, PCIe of {pcie:.1f} GB/s and {drive}:"
    )


def _row(estimate: Estimate, *, is_chosen: bool) -> dict[str, str]:
    return {
        "\nbudget": "> " * is_chosen + format_size(estimate.budget_bytes),
        "peak\nmemory": format_size(estimate.peak_memory_bytes),
        "experts\ncached": f"{estimate.cached_share:.0%}",
        "hit\nrate": f"{estimate.hit_rate:.0%}",
        "read\na token": format_size(estimate.disk_bytes_per_token),
        "prompt\ntokens/s": figure(estimate.prompt_tokens_per_second),
        "decode\ntokens/s": figure(estimate.decode_tokens_per_second),
        "longest\ncontext": f"{estimate.longest_context:,}",
    }


def _agent(report: PlanReport) -> str:
    prompt = f"A coding agent's first prompt, of about {report.agent_prompt_tokens:,} tokens,"
    if report.agent_seconds is None:
        return (
            f"{prompt}\nis longer than the longest context in {format_size(report.budget_bytes)}."
        )
    minutes = round(report.agent_seconds / 60)
    wait = f"about {minutes:,} minute{'s' * (minutes > 1)}" if minutes else "under a minute"
    return f"{prompt}\nwaits {wait} for its answer to begin. Later turns reuse it."


def _image(image: ImageEstimate, chosen: Estimate) -> str:
    text = f"Images: {image.problem}."
    if image.tokens and image.tower_bytes and image.smallest_budget_bytes:
        seconds = max(1, round(image.tokens / chosen.prompt_tokens_per_second))
        budgets = f"--memory {in_mib(image.smallest_budget_bytes)}"
        if image.smallest_gpu_budget_bytes:
            budgets += f" and --gpu-memory {in_mib(image.smallest_gpu_budget_bytes)}"
        text = (
            f"A 12-megapixel photo needs {budgets} or more. "
            f"It takes about {max(1, round(image.tower_seconds or 0)):,} s in a vision tower of "
            f"{format_size(image.tower_bytes)}, and then {seconds:,} s as {image.tokens:,} tokens "
            "of prompt; --image-tokens sets how many."
        )
    return textwrap.fill(text, 80, break_long_words=False, break_on_hyphens=False)


def _help(report: PlanReport, helped_bytes: int) -> str:
    basis = "It was not raced against the CPU, so these speeds leave its help out."
    if speedups := report.race_speedups:
        laps = ", ".join(f"{work} {speedup:.1f}x" for work, speedup in speedups.items())
        basis = f"Prompt speeds are rough: they scale large ops by its race ({laps})."
    role = f"helps with prompts from --memory {in_mib(helped_bytes)} up, and the CPU decodes"
    return textwrap.fill(f"The {report.gpu} {role}. {basis}", 80, break_on_hyphens=False)


def _closing(report: PlanReport, chosen: Estimate) -> str:
    lines = [
        f"These are estimates for a conversation of {report.context_tokens:,} tokens; "
        "--context sets another.",
        f"The smallest budget for `run` is --memory {in_mib(report.smallest_budget_bytes)}; "
        "`chat` and `serve` need more.",
    ]
    if helped_bytes := report.smallest_helped_budget_bytes:
        lines.insert(0, _help(report, helped_bytes))
    elif report.gpu:
        copied = format_size(chosen.to_gpu_bytes_per_token or 0)
        hits = f"{chosen.gpu_hit_rate:.0%}"
        lines.insert(0, f"A token finds {hits} of its experts on the GPU; {copied} cross PCIe.")
    if smallest := report.smallest_gpu_budget_bytes:
        lines.append(f"The smallest on the GPU is --gpu-memory {in_mib(smallest)}.")
    if chosen.budget_bytes > report.available_memory_bytes:
        swaps = "would" if chosen.peak_memory_bytes > report.available_memory_bytes else "could"
        available = format_size(report.available_memory_bytes)
        lines.append(f"Only {available} of memory is available now, so this budget {swaps} swap.")
    if (report.busy_share or 0) >= _TOO_BUSY_SHARE:
        lines.insert(
            0,
            f"This machine was too busy to measure: other programs took {report.busy_share:.0%} "
            "of the CPUs.\nThe speeds are too low, so close those programs and plan again.",
        )
    return "\n".join(lines)
