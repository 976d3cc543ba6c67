"""Check the twins against their budgets: python -m benchmarks.budgets PEER TWINS [ROW ...]

A ROW is a model, for all its rows, or MODEL/ROW; the default is every row. Twins are built in the
folder TWINS as they are needed. All but Gemma's are deleted after use.
"""

import argparse
import shlex
from collections.abc import Callable
from functools import partial

from benchmarks import targets
from benchmarks.arguments import RowParser
from benchmarks.budgets import claims
from benchmarks.budgets.metering import DEFAULT_METER, Bench, RunError
from benchmarks.twin.folder import TwinFolder

Row = Callable[[Bench], None]

ROWS: dict[str, dict[str, Row]] = {
    "gemma": {
        "start": partial(claims.ready_within, seconds=4),
        "2GiB": partial(claims.trunk_stays_resident, budget="2GiB", prompt_tokens=3900),
        "1GiB": partial(claims.same_tokens_as_resident, budget="1GiB", resident="16GiB", tokens=16),
        "3.3GB": partial(claims.sampled_decode_reads, budget="3.3GB", megabytes=290),
        "4GiB-prompt": partial(claims.prompt_reads, budget="4GiB", prompt_tokens=2048, files=1.05),
        "4GiB-decode": partial(claims.sampled_decode_reads, budget="4GiB", megabytes=200),
        "8GiB": partial(claims.sampled_decode_reads, budget="8GiB", megabytes=40),
        "photo": partial(claims.same_tokens_about_photo, budgets=("2GiB", "16GiB"), tokens=64),
    },
    "qwen-35b": {
        "4GiB": partial(claims.answers_long_prompt, budget="4GiB", prompt_tokens=2048),
    },
    "qwen-397b-hollow": {
        "tokens": partial(claims.same_tokens, budgets=("12GiB", "4GiB"), layers=60, tokens=8),
    },
    "flash-next-hollow": {
        "tokens": partial(
            claims.same_tokens, budgets=("8GiB", "4GiB", "2GiB"), layers=48, tokens=8
        ),
    },
    "qwen-397b-4": {
        "logits": partial(claims.same_logits, budgets=("12GiB", "2GiB"), experts=10),
    },
}
ALWAYS_KEPT = "gemma"


def parse_arguments() -> argparse.Namespace:
    parser = RowParser("benchmarks.budgets", __doc__, ROWS)
    parser.add_argument("--seeds", type=int, choices=(1, 2, 3), default=3, help="of sampled decode")
    parser.add_argument(
        "--meter",
        type=shlex.split,
        default=DEFAULT_METER,
        help="a command to use in place of benchmarks/footprint.py",
    )
    return parser.parse_rows()


def show(name: str, row: Row, bench: Bench) -> None:
    print(name, flush=True)
    try:
        row(bench)
    except RunError as error:
        targets.show(str(error), "a run that ends", False)


def main() -> None:
    args = parse_arguments()
    twins = TwinFolder(args.twins, args.peer)
    for model, rows in ROWS.items():
        chosen = [row for row in rows if model in args.rows or f"{model}/{row}" in args.rows]
        if not chosen:
            continue
        tower = twins.get(f"{model}-mmproj") if "photo" in chosen else None
        bench = Bench(twins.get(model), args.meter, range(1, args.seeds + 1), tower)
        for row in chosen:
            show(f"{model}/{row}", rows[row], bench)
        if model != ALWAYS_KEPT and not args.keep:
            bench.path.unlink()


if __name__ == "__main__":
    main()
    targets.finish()
