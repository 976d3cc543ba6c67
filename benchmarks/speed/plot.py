"""Draw the Gemma twin's decode speed against its budget.

    python -m benchmarks.speed.plot RESULTS.json docs/speed.svg

RESULTS.json is from `python -m benchmarks.speed PEER TWINS gemma --json RESULTS.json`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

ROWS = ("gemma/2GiB", "gemma/4GiB", "gemma/8GiB", "gemma/resident")

_OURS, _PEER, _LIMIT = "#0b62a4", "#c4500a", "#666666"
_BACKING = {"facecolor": "white", "linewidth": 0, "pad": 1}  # of a label that may cross a line
# Text stays text, which keeps the file small, and the same results give the same bytes.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "ouzel", "font.size": 11}


def draw(results: dict[str, Any]) -> Figure:
    rows = [results[name] for name in ROWS]
    # Resident is drawn at the memory that it took, since its budget is only large enough.
    sizes = [row["rounds"][0]["run"]["budget_bytes"] / 2**30 for row in rows[:-1]]
    sizes.append(rows[-1]["rounds"][0]["run"]["peak_memory_bytes"] / 2**30)

    def series(figure: str, statistic: str = "median") -> list[float]:
        return [row["figures"][f"{figure}_tokens_per_second"][statistic] for row in rows]

    figure = Figure(figsize=(7, 4.2), layout="constrained", facecolor="white")
    axes = figure.subplots()
    axes.plot(sizes, series("limit"), "--.", color=_LIMIT, label="the limit of this disk and RAM")
    axes.plot(sizes, series("ouzel"), "-o", color=_OURS, label="Ouzel")
    axes.vlines(sizes, series("ouzel", "lowest"), series("ouzel", "highest"), color=_OURS)
    for size, speed in zip(sizes, series("ouzel"), strict=True):
        axes.annotate(
            f"{speed:.1f}",
            (size, speed),
            (7, -13),
            textcoords="offset points",
            color=_OURS,
            bbox=_BACKING,
        )
    peer = rows[-1]["figures"]["peer_tokens_per_second"]
    axes.axhline(
        peer["median"], color=_PEER, label=f"the faster peer, resident: {peer['median']:.1f}"
    )
    axes.axhspan(peer["lowest"], peer["highest"], color=_PEER, alpha=0.12, linewidth=0)

    axes.set_xticks(sizes, [*(f"{size:g}" for size in sizes[:-1]), f"{sizes[-1]:.1f}, resident"])
    axes.set_xlim(0, max(sizes) * 1.1)
    axes.set_ylim(bottom=0)
    axes.set(xlabel="budget, GiB", ylabel="decode, tokens a second")
    axes.set_title(f"A twin of Gemma 4 26B on {rows[0]['threads']} threads: medians and ranges")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    axes.set_axisbelow(True)
    axes.legend(loc="lower right", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    if missing := [name for name in ROWS if name not in results]:
        parser.error(f"{args.results} lacks {', '.join(missing)}; run those rows with --json")
    with matplotlib.rc_context(_STYLE):
        draw(results).savefig(args.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
