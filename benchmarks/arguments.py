"""The arguments of a benchmark that runs rows on twins: PEER TWINS [ROW ...] [--keep]"""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path


class RowParser(argparse.ArgumentParser):
    def __init__(self, module: str, usage: str, rows: Mapping[str, Iterable[str]]) -> None:
        self._models = list(rows)
        self._names = [f"{model}/{row}" for model in rows for row in rows[model]]
        epilog = f"rows: {' '.join(self._names)}"
        super().__init__(prog=f"python -m {module}", usage=usage, epilog=epilog)
        self.add_argument("peer", type=Path)
        self.add_argument("twins", type=Path)
        self.add_argument("rows", nargs="*", default=self._names)
        self.add_argument("--keep", action="store_true", help="delete no twin")

    def parse_rows(self) -> argparse.Namespace:
        args = self.parse_intermixed_args()
        if unknown := [name for name in args.rows if name not in self._models + self._names]:
            names = " ".join(self._names)
            self.error(f"there is no row {unknown[0]}; use a model or one of: {names}")
        return args
