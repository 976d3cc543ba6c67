"""An outlook for people, within 80 columns."""

from ouzel.diagnostics.bench.layout import bar, figure, table
from ouzel.diagnostics.plan.results import Estimate, Outlook
from ouzel.sizes import format_size

_HEADS = (
    "\nbudget", "peak\nmemory", "experts\ncached", "hit\nrate", "read\na token",
    "prompt\ntokens/s", "decode\ntokens/s", "longest\ncontext",
)  # fmt: skip
_BAR_COLUMNS = 24


def format_outlook(outlook: Outlook) -> str:
    chosen = next(each for each in outlook.estimates if each.budget_bytes == outlook.budget_bytes)
    rows = [_row(each, is_chosen=each is chosen) for each in outlook.estimates]
    parts = [
        _opening(outlook),
        *_pictures(outlook, chosen),
        f"{_machine(outlook)}\n{table(_HEADS, rows)}",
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


def _pictures(outlook: Outlook, estimate: Estimate) -> list[str]:
    held = estimate.memory["trunk"] / outlook.trunk_bytes
    notes = {
        "process": "Python and the tokenizer",
        "trunk": _trunk_note(held),
        "experts": f"{estimate.cached_share:.0%} of them",
        "state": f"for {outlook.context_tokens:,} tokens",
        "unused": "room for longer texts" if estimate.cached_share >= 1 else "",
    }
    if not (estimate.gpu_memory and outlook.gpu_budget_bytes):
        return [_picture("", estimate.budget_bytes, estimate.memory, notes)]

    share = estimate.gpu_cached_share or 0
    on_gpu = notes | {
        "process": "the driver and the kernels",
        "trunk": _trunk_note(estimate.gpu_memory["trunk"] / outlook.trunk_bytes),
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
        _picture(" on the GPU", outlook.gpu_budget_bytes, estimate.gpu_memory, on_gpu),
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


def _machine(outlook: Outlook) -> str:
    drive = f"a drive of {outlook.disk_bytes_per_second / 1e9:.2f} GB/s"
    if not (outlook.link_bytes_per_second and outlook.gpu_bytes_per_second):
        return f"To expect here ({outlook.threads} thread(s), {outlook.backend}, {drive}):"
    memory, link = outlook.gpu_bytes_per_second / 1e9, outlook.link_bytes_per_second / 1e9
    return (
        f"To expect on the {outlook.gpu} ({outlook.backend}), at each --memory,\n"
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


def _closing(outlook: Outlook, chosen: Estimate) -> str:
    lines = [
        f"These are estimates for a conversation of {outlook.context_tokens:,} tokens; "
        "--context sets another.",
        f"The smallest budget for `run` is --memory {outlook.smallest_budget_bytes >> 20}MiB; "
        "`chat` and `serve` need more.",
    ]
    if smallest := outlook.smallest_gpu_budget_bytes:
        copied = format_size(chosen.to_gpu_bytes_per_token or 0)
        hits = f"{chosen.gpu_hit_rate:.0%}"
        lines.insert(0, f"A token finds {hits} of its experts on the GPU; {copied} cross the link.")
        lines.append(f"The smallest on the GPU is --gpu-memory {smallest >> 20}MiB.")
    if chosen.budget_bytes > outlook.available_memory_bytes:
        swaps = "would" if chosen.peak_memory_bytes > outlook.available_memory_bytes else "could"
        available = format_size(outlook.available_memory_bytes)
        lines.append(f"Only {available} of memory is available now, so this budget {swaps} swap.")
    return "\n".join(lines)
