"""A row's medians and its verdict, on the screen and in a file."""

import json
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import targets
from benchmarks.speed.contest import Round
from benchmarks.speed.rows import Row

_FIGURES = {  # how each is named and written
    "ouzel_tokens_per_second": ("Ouzel, tokens/s", ".2f"),
    "peer_tokens_per_second": ("the peer, tokens/s", ".2f"),
    "limit_tokens_per_second": ("the limit, tokens/s", ".2f"),
    "alone_tokens_per_second": ("one engine, tokens/s", ".2f"),
    "both_tokens_per_second": ("two in all, tokens/s", ".2f"),
    "ouzel_process_seconds": ("Ouzel's process, s", ".1f"),
    "peer_process_seconds": ("the peer's process, s", ".1f"),
    "share_of_core": ("share of a core", ".2%"),
    "share_of_limit": ("share of the limit", ".0%"),
    "hidden_share": ("share of reads hidden", ".0%"),
    "ratio": ("ratio", ".2f"),
}


def summarize(row: Row, rounds: list[Round]) -> dict[str, Any]:
    series = {name: [one[name] for one in rounds] for name in _FIGURES if name in rounds[0]}
    figures = {
        name: {"median": median(values), "lowest": min(values), "highest": max(values)}
        for name, values in series.items()
    }
    checks = [figures[name]["median"] >= bound for name, bound in row.at_least.items()]
    checks += [figures[name]["median"] <= bound for name, bound in row.at_most.items()]
    return {"target": _target(row), "is_met": all(checks), "figures": figures, "rounds": rounds}


def show(name: str, summary: dict[str, Any]) -> None:
    rounds = summary["rounds"]
    print(f"{name}, {len(rounds)} round(s)")
    for figure, values in summary["figures"].items():
        label, form = _FIGURES[figure]
        spread = f"  ({values['lowest']:{form}} to {values['highest']:{form}})"
        print(f"  {label:23}{values['median']:8{form}}{spread if len(rounds) > 1 else ''}")
    if flags := rounds[0].get("peer_flags"):
        print("  the fastest peer:", *(f"{flag} {value}" for flag, value in flags.items()))
    print(f"  target: {summary['target']}  {targets.verdict(summary['is_met'])}", flush=True)


def merge_into(path: Path, name: str, summary: dict[str, Any]) -> None:
    """The other rows in the file stay, so that rows can be run apart."""
    rows = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(rows | {name: summary}, indent=1) + "\n")


def _target(row: Row) -> str:
    return ", and ".join(
        f"{_FIGURES[name][0]} {relation} {bound:{_FIGURES[name][1]}}"
        for relation, bounds in (("at least", row.at_least), ("at most", row.at_most))
        for name, bound in bounds.items()
    )
