"""Check speeds against their targets: python -m benchmarks.speed PEER TWINS [ROW ...]

A ROW is a model, for all its rows, or MODEL/ROW; the default is every row. Twins are built in the
folder TWINS as they are needed. The largest is deleted after use.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import granite, targets
from benchmarks.arguments import RowParser
from benchmarks.speed import summary
from benchmarks.speed.contest import Contest, Round
from benchmarks.speed.peer import Flags, Peers
from benchmarks.speed.rows import ROWS, Row
from benchmarks.speed.work import Work
from benchmarks.twin.folder import TwinFolder
from ouzel import OuzelError
from ouzel.memory.limits import default_threads

NOT_KEPT = "qwen-397b-8"


def parse_arguments() -> argparse.Namespace:
    parser = RowParser("benchmarks.speed", __doc__, ROWS)
    parser.add_argument("--rounds", type=int, help="of every row, in place of its own number")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--all-flags", action="store_true", help="try more of the peers' flags")
    parser.add_argument(
        "--against",
        action="append",
        default=[],
        metavar="PATH",
        help="another llama-bench; a ratio is to the fastest peer",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="merge the results into FILE")
    args = parser.parse_rows()
    if args.threads < 1 or (args.rounds is not None and args.rounds < 1):
        parser.error("--rounds and --threads must be 1 or more")
    for program in args.against:
        if not shutil.which(program):
            parser.error(f"--against {program} is not a program")
    return args


def chosen_rows(model: str, args: argparse.Namespace) -> dict[str, Row]:
    return {
        f"{model}/{name}": replace(
            row,
            rounds=args.rounds or row.rounds,
            grid=row.full_grid if args.all_flags and row.full_grid else row.grid,
        )
        for name, row in ROWS[model].items()
        if model in args.rows or f"{model}/{name}" in args.rows
    }


def measure(contest: Contest, rows: dict[str, Row]) -> Iterator[tuple[str, list[Round]]]:
    """Rows that alternate go round by round, so that those that share a run are near it in time."""
    done: dict[str, list[Round]] = {name: [] for name in rows}
    for seed in range(1, max(row.rounds for row in rows.values()) + 1):
        for name, row in rows.items():
            if len(done[name]) < row.rounds:
                print(f"running {name}, round {seed}", file=sys.stderr)
                done[name] += next_rounds(contest, row, seed)
                if len(done[name]) == row.rounds:
                    yield name, done[name]


def next_rounds(contest: Contest, row: Row, seed: int) -> list[Round]:
    """A method that keeps its processes runs all of its rounds at once."""
    match row.method:
        case "alternate":
            return [contest.alternate(row.work, row.budget, row.grid, seed, row.drive)]
        case "from_cold":
            assert row.budget is not None
            return [contest.from_cold(row.work, row.budget, row.grid or {}, seed)]
        case "at_depth":
            return contest.at_depth(row.work, row.grid or {}, row.rounds)
        case "side_by_side":
            return contest.side_by_side(row.work, row.rounds)
        case "idle":
            return contest.idle(row.work, row.rounds)


def main() -> None:
    args = parse_arguments()
    twins = TwinFolder(args.twins, args.peer)
    print(f"Medians of the rounds, with their ranges, on {args.threads} threads.", flush=True)
    programs = [str(args.peer / "bin/llama-bench"), *args.against]
    winners: dict[Work, Flags] = {}
    for model in ROWS:
        if not (rows := chosen_rows(model, args)):
            continue
        quant = model.removeprefix("granite-")
        path = granite.gguf_path(args.peer, quant) if quant != model else twins.get(model)
        # Granite's files attend alike, and a second search at depth would take a minute.
        deep = {row.work for row in rows.values() if row.method == "at_depth"}
        winners = {work: winners[work] for work in deep & winners.keys() if not args.all_flags}
        try:
            for name, rounds in measure(
                Contest(Peers(programs, path, args.threads), winners), rows
            ):
                result = summary.summarize(rows[name], rounds) | {"threads": args.threads}
                summary.show(name, result)
                if args.json:
                    summary.merge_into(args.json, name, result)
        except OuzelError as error:
            targets.show(f"{model}: {error}", "a run that ends", False)
        if model == NOT_KEPT and not args.keep:
            path.unlink()


if __name__ == "__main__":
    main()
    targets.finish()
