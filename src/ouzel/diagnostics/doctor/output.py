"""A report as a block to paste, or as JSON. Neither shows where the user's home is."""

import os
import re
import textwrap
from dataclasses import asdict
from typing import Any

from ouzel.diagnostics.doctor.finding import Unchecked
from ouzel.diagnostics.doctor.report import Report

_WIDTH, _HEADING_WIDTH = 80, 10


def format_block(report: Report) -> str:
    """The report as text, in a code fence so that Markdown keeps its columns."""
    lines = []
    for heading, finding in report.findings.items():
        for index, fact in enumerate(finding.describe()):
            lines.append(_wrap(("" if index else heading).ljust(_HEADING_WIDTH), fact))
    skipped = [name for name, found in report.findings.items() if isinstance(found, Unchecked)]
    caveat = f", but did not check: {', '.join(skipped)}" if skipped else ""
    lines += ["", "What to change" if report.advice else f"Found nothing to change{caveat}."]
    lines += [_wrap("- ", piece) for piece in report.advice]
    return "\n".join(["```", *lines, "```"])


def to_json(report: Report) -> Any:
    facts = {heading.lower(): asdict(finding) for heading, finding in report.findings.items()}
    return _without_home({"is_broken": report.is_broken, **facts, "advice": report.advice})


def _wrap(margin: str, text: str) -> str:
    return textwrap.fill(
        _without_home(text),
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=" " * len(margin),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _without_home(value: Any) -> Any:
    match value:
        case dict():
            return {key: _without_home(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_without_home, value))
        case str():
            for home in _spellings_of_home():
                value = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w-])", "~", value, flags=re.I)
    return value


def _spellings_of_home() -> list[str]:
    """The home folder as it is set, with links followed, and as `repr` quotes it; longest first."""
    home = os.path.expanduser("~")  # noqa: PTH111 (pathlib raises where there is none)
    paths = {path.rstrip("/\\") for path in (home, os.path.realpath(home))} - {""}
    return sorted(paths | {repr(path)[1:-1] for path in paths}, key=len, reverse=True)
