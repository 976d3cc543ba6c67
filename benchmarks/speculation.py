"""What drafts gain on Granite: python -m benchmarks.speculation PEER [ROW ...]

Two processes, with and without drafts, write the same answer and take turns at a few tokens each.
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import ouzel
from benchmarks import granite, targets
from ouzel import Piece
from ouzel.child import Child

TURN_TOKENS, PAIRS = 24, 9
CODE = (Path(__file__).parent / "replay/traces.py").read_text()
REWRITES = [
    f"```python\n{CODE}```\n\n{change} Reply with the whole file."
    for change in (
        "Rewrite this file with the variable path renamed to file_path.",
        "Rewrite this file, and add a short comment above each function.",
        "Rewrite this file with single quotes in place of double quotes.",
    )
]
ESSAYS = [
    f"Write a long essay about {topic}."
    for topic in (
        "the steam engine", "why birds migrate", "a day in a harbour town", "how bread is made",
        "the fall of Rome", "learning an instrument", "the deep sea", "friendship", "old maps",
    )
]  # fmt: skip


class Row(NamedTuple):
    budget: str
    questions: list[str]
    options: dict[str, Any]
    target: float | None


ROWS = {
    "code": Row("2GiB", REWRITES, {"temperature": 0, "max_tokens": 600}, 1.3),
    "code-sampled": Row("2GiB", REWRITES, {"temperature": 0.7, "max_tokens": 600}, None),
    "code-streamed": Row("400MiB", REWRITES, {"temperature": 0, "max_tokens": 300}, None),
    "prose": Row("2GiB", ESSAYS, {"temperature": 0.7, "max_tokens": 240}, 0.97),
    "prose-streamed": Row("400MiB", ESSAYS, {"temperature": 0.7, "max_tokens": 240}, 0.97),
}


class Writer:
    def __init__(self, path: Path, budget: str, speculate: Any) -> None:
        self._model = ouzel.load(path, memory=budget, device="cpu", speculate=speculate)

    def begin(self, question: str, options: dict[str, Any]) -> None:
        self._stream = self._model.stream([{"role": "user", "content": question}], **options)
        next(self._stream)  # which the prompt gives

    def turn(self) -> tuple[float, list[Piece]]:
        began = time.perf_counter()
        pieces = list(itertools.islice(self._stream, TURN_TOKENS))
        return time.perf_counter() - began, pieces


def measure(path: Path, name: str, row: Row, pairs: int) -> None:
    ratios, are_same, totals = [], True, [0, 0, 0]
    with (
        Child(Writer, path, row.budget, "off") as plain,
        Child(Writer, path, row.budget, "auto") as own,
    ):
        sides = (plain, own)
        for seed, question in zip(range(pairs), itertools.cycle(row.questions)):
            for side in sides:
                side.call(Writer.begin, question, row.options | {"seed": seed})
            seconds, pieces = [0.0, 0.0], [[], []]
            for turn in itertools.count(seed):
                for side in (turn % 2, 1 - turn % 2):
                    took, more = sides[side].call(Writer.turn)
                    seconds[side] += took
                    pieces[side] += more
                if not more:
                    break
            ratios.append(seconds[0] / seconds[1])
            are_same &= [piece.token for piece in pieces[0]] == [piece.token for piece in pieces[1]]
            stats = pieces[1][-1].stats
            counts = (stats.accepted_tokens, stats.drafted_tokens, stats.decode_tokens)
            totals = [total + count for total, count in zip(totals, counts, strict=True)]

    (accepted, drafted, tokens), middle = totals, statistics.median(ratios)
    print(f"{name}: {accepted} of {drafted} drafted tokens accepted, in answers of {tokens}")
    targets.show("the tokens", "the same", are_same)
    figure = f"{middle:.3f} times the speed ({min(ratios):.2f} to {max(ratios):.2f})"
    if row.target:
        targets.show(figure, row.target, middle >= row.target)
    else:
        print(f"  {figure}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, epilog=f"rows: {' '.join(ROWS)}")
    parser.add_argument("peer", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--pairs", type=int, default=PAIRS)
    args = parser.parse_intermixed_args()
    if unknown := set(args.rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()}")
    for name in args.rows:
        measure(granite.gguf_path(args.peer, "Q4_K_M"), name, ROWS[name], args.pairs)


if __name__ == "__main__":
    from benchmarks import speculation  # by which name a child can find Writer

    speculation.main()
    targets.finish()
