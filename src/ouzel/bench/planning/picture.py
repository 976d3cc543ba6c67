"""An outlook for people, within 80 columns."""

from ouzel.bench.layout import bar, figure, table
from ouzel.bench.planning.results import Estimate, Outlook
from ouzel.memory.sizes import format_size

_HEADS = (
    "\nbudget", "peak\nmemory", "experts\ncached", "hit\nrate", "read\na token",
    "prompt\ntokens/s", "decode\ntokens/s", "longest\ncontext",
)  # fmt: skip
_BAR_COLUMNS = 24


def format_outlook(outlook: Outlook) -> str:
    chosen = next(each for each in outlook.estimates if each.budget_bytes == outlook.budget_bytes)
    rows = [_row(each, is_chosen=each is chosen) for each in outlook.estimates]
    speed = f"{outlook.disk_bytes_per_second / 1e9:.2f} GB/s"
    parts = [
        _opening(outlook),
        _picture(outlook, chosen),
        f"To expect here ({outlook.threads} thread(s), {outlook.backend}, a drive of {speed}):\n"
        + table(_HEADS, rows),
        _closing(outlook, chosen),
    ]
    return "\n\n".join(parts)


def _opening(outlook: Outlook) -> str:
    trunk, experts = format_size(outlook.trunk_bytes), format_size(outlook.expert_bytes)
    lines = [outlook.model, f"weights:  {trunk} that every token uses, and {experts} of experts"]
    if outlook.download_bytes:
        needed, free = format_size(outlook.download_bytes), format_size(outlook.free_disk_bytes)
        fits = outlook.download_bytes <= outlook.free_disk_bytes
        lines.append(f"download: {needed}, {'and' if fits else 'but only'} {free} is free")
    return "\n".join(lines)


def _picture(outlook: Outlook, estimate: Estimate) -> str:
    memory = estimate.memory
    held = memory["trunk"] / outlook.trunk_bytes
    notes = {
        "process": "Python and the tokenizer",
        "trunk": "all of it" if held >= 1 else f"{held:.0%} of it; the rest streams",
        "experts": f"{estimate.cached_share:.0%} of them",
        "state": f"for {outlook.context_tokens:,} tokens",
        "activations": "",
        "unused": "room for longer texts",
    }
    sizes = {**memory, "unused": estimate.budget_bytes - sum(memory.values())}
    if estimate.cached_share < 1:  # what is left is less than an expert
        del sizes["unused"]
    lines = [
        f"  {name:11} {format_size(nbytes):>9}  "
        f"{bar(nbytes / estimate.budget_bytes, _BAR_COLUMNS)}  {notes[name]}".rstrip()
        for name, nbytes in sizes.items()
    ]
    return "\n".join([f"Where {format_size(estimate.budget_bytes)} would go:", *lines])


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


def _closing(outlook: Outlook, chosen: Estimate) -> str:
    lines = [
        f"These are estimates for a conversation of {outlook.context_tokens:,} tokens; "
        "--context sets another.",
        f"The smallest budget for `run` is --memory {outlook.smallest_budget_bytes >> 20}MiB; "
        "`chat` and `serve` need more.",
    ]
    if chosen.budget_bytes > outlook.available_memory_bytes:
        swaps = "would" if chosen.peak_memory_bytes > outlook.available_memory_bytes else "could"
        available = format_size(outlook.available_memory_bytes)
        lines.append(f"Only {available} of memory is available now, so this budget {swaps} swap.")
    return "\n".join(lines)
