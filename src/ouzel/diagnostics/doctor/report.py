"""Runs every check, and writes the findings as text or JSON. Neither shows the home folder."""

import os
import pkgutil
import re
import textwrap
from dataclasses import asdict
from typing import Any

from ouzel.diagnostics.doctor.finding import Finding, Unchecked
from ouzel.errors import OuzelError

_WIDTH, _HEADING_WIDTH = 80, 10


class DoctorReport:
    def __init__(self, path: str | None) -> None:
        """Run the checks. `path` is a model or a folder, whose drive is the one to measure."""
        self.findings = {
            "Software": _attempt("software:check_software"),
            "CPU": _attempt("cpu:check_cpu"),
            "Memory": _attempt("memory:check_memory"),  # before the checks that use some
            "Kernels": _attempt("kernels:check_kernels"),
            "Drive": _attempt("drive:check_drive", path),
            "GPU": _attempt("gpu:check_gpu"),
        }
        self.advice = [piece for finding in self.findings.values() for piece in finding.advise()]
        self.is_broken = any(finding.is_broken for finding in self.findings.values())

    def to_text(self) -> str:
        """The report in a code fence, so that Markdown keeps its columns."""
        lines = []
        for heading, finding in self.findings.items():
            for index, fact in enumerate(finding.describe()):
                lines.append(_wrap(("" if index else heading).ljust(_HEADING_WIDTH), fact))
        skipped = [name for name, found in self.findings.items() if isinstance(found, Unchecked)]
        caveat = f", but did not check: {', '.join(skipped)}" if skipped else ""
        lines += ["", "What to change" if self.advice else f"Found nothing to change{caveat}."]
        lines += [_wrap("- ", piece) for piece in self.advice]
        return "\n".join(["```", *lines, "```"])

    def to_json(self) -> Any:
        facts = {heading.lower(): asdict(finding) for heading, finding in self.findings.items()}
        return _without_home({"is_broken": self.is_broken, **facts, "advice": self.advice})


def _attempt(check: str, *arguments: object) -> Finding:
    """Import a check and run it. Any failure, even to load the native core, becomes a finding."""
    try:
        finding: Finding = pkgutil.resolve_name(f"{__package__}.{check}")(*arguments)
    except OuzelError as error:
        return Unchecked(str(error))
    except Exception as error:  # an odd machine is just where the other findings are wanted
        return Unchecked(f"{type(error).__name__}: {error}")
    return finding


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
