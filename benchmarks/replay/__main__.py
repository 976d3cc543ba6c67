"""Hit rates of cache policies: python -m benchmarks.replay PEER [--routes FOLDER] [--traces FOLDER]

Granite's routes are recorded into --traces on the first run. --routes holds the traces that the
BigMoeOnEdge project published, as .npz files with the arrays experts, prompt and
n_experts. "Closed" is the share of the gap from LFU to the optimum that Ouzel's policy closes.
"""

import argparse
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks import granite, targets
from benchmarks.replay import caches, policies, recording, traces
from benchmarks.replay.chats import CHATS

POLICIES = (policies.Lru, policies.Lfu, policies.Ouzel, policies.Optimum)
LAYOUTS = {"per layer": caches.PerLayer, "shared": caches.Shared}
SHARES = (0.125, 0.25, 0.5)  # of the experts, that fit in the cache
PUBLISHED = ("gemma-4-26b-a4b", "qwen3-30b-a3b", "gpt-oss-120b")
JUDGED = "granite-held-out"
TARGET_CLOSED = 1 / 3
LEAST_GAP = 0.002  # a layer with no more slots than picks leaves a policy next to no choice


def all_traces(peer: Path, routes: Path | None, folder: Path) -> Iterator[tuple[str, traces.Trace]]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, questions in CHATS.items():
        path = folder / f"granite-{name}.npz"
        if not path.exists():
            print(f"recording {path}, which takes minutes", flush=True)
            recording.record(granite.gguf_path(peer, "Q4_K_M"), questions, path)
        yield path.stem, traces.load(path)
    for name in PUBLISHED:
        if routes and (path := routes / f"{name}.npz").exists():
            yield name, traces.load(path)
        else:
            print(f"{name}: skipped, as --routes names no folder with {name}.npz")
    yield "stationary Zipf", traces.stationary()


def compare(name: str, trace: traces.Trace) -> list[float]:
    """Print the trace's table, and return how much of each gap is closed with shared slots."""
    rows, steps = list(product(LAYOUTS, SHARES)), trace.steps()
    columns = []
    for policy in POLICIES:
        empty = [LAYOUTS[layout](trace, round(share * trace.experts)) for layout, share in rows]
        columns.append(caches.hit_rates(trace, steps, policy, empty))

    print(f"{name}: {trace.prompt.sum()} prompt tokens, {(~trace.prompt).sum()} generated")
    print("  slots      cache     LRU     LFU   Ouzel optimum  closed")
    shared = []
    for (layout, share), rates in zip(rows, zip(*columns, strict=True), strict=True):
        _, lfu, ours, optimum = rates
        closed = (ours - lfu) / (optimum - lfu) if optimum - lfu > LEAST_GAP else math.nan
        figures = "".join(f"{rate:8.1%}" for rate in rates)
        gain = "no gap" if math.isnan(closed) else f"{closed:.0%}"
        print(f"  {layout:9} {share:6.1%}{figures}{gain:>8}", flush=True)
        if layout == "shared":
            shared.append(closed)
    return shared


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--routes", type=Path)
    parser.add_argument("--traces", type=Path, help="by default, PEER/traces")
    args = parser.parse_args()
    for name, trace in all_traces(args.peer, args.routes, args.traces or args.peer / "traces"):
        gains = compare(name, trace)
        if name == JUDGED:
            for share, closed in zip(SHARES, gains, strict=True):
                figure = f"shared slots for {share:.1%} of the experts close {closed:.1%}"
                targets.show(figure, f"{TARGET_CLOSED:.1%}", closed >= TARGET_CLOSED)


if __name__ == "__main__":
    main()
    targets.finish()
