"""A download's progress on standard error: a bar on a terminal, and elsewhere a line at times."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    TaskProgressColumn,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

from ouzel.hub import Download, Report
from ouzel.sizes import format_size

_BAR_SECONDS = 0.1
_LINE_SECONDS = 10


@contextmanager
def showing(download: Download) -> Iterator[Report]:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    total, saved = download.total_bytes, download.total_bytes - download.missing_bytes
    earlier = f", of which {format_size(saved)} is here" if saved else ""
    console.out(f"downloading {download.name}: {format_size(total)}{earlier}", style="dim")
    try:
        if console.is_interactive:
            with _bar(console, saved, total) as report:
                yield report
        else:
            yield _lines(console, total)
    except KeyboardInterrupt:
        console.out("stopped; the same command goes on from here", style="dim", end="")
        raise


@contextmanager
def _bar(console: Console, saved: int, total: int) -> Iterator[Report]:
    columns = (
        BarColumn(), TaskProgressColumn(), DownloadColumn(binary_units=True),
        TransferSpeedColumn(), TimeRemainingColumn(), "{task.description}",
    )  # fmt: skip
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total, completed=saved)

        def report(saved_bytes: int, activity: str) -> None:
            bar.update(task, completed=saved_bytes, description=activity)

        yield _at_most_every(_BAR_SECONDS, report)


def _lines(console: Console, total: int) -> Report:
    def report(saved_bytes: int, activity: str) -> None:
        share = f"{format_size(saved_bytes)} of {format_size(total)} ({saved_bytes / total:.0%})"
        console.out(f"{share}, {activity}" if activity else share)

    return _at_most_every(_LINE_SECONDS, report)


def _at_most_every(seconds: float, report: Report) -> Report:
    due = time.monotonic() + seconds

    def paced(saved_bytes: int, activity: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + seconds
            report(saved_bytes, activity)

    return paced
