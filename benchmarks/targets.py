"""Whether a benchmark has met its targets, in words and in its exit status."""

import sys
from typing import NoReturn

_results: list[bool] = []


def verdict(is_met: bool) -> str:
    _results.append(is_met)
    return "met" if is_met else "MISSED"


def show(figure: str, target: object, is_met: bool) -> None:
    print(f"  {figure}  target {target}  {verdict(is_met)}", flush=True)


def finish() -> NoReturn:
    sys.exit(0 if all(_results) else "a target was missed")
