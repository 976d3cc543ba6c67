"""Notes and progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rich import progress
from rich.console import Console

from ouzel.hub import Download, Report
from ouzel.sizes import format_size

_BAR_SECONDS = 0.1  # between redraws
_DOWNLOAD_LINE_SECONDS = 10

_STAND_INS = (
    {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}  # such as ␛
    | dict.fromkeys([*range(0x7F, 0xA0), 0x2028, 0x2029], 0xFFFD)
    | {ord("\r"): None}
)

stderr = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def harmless(text: str) -> str:
    """Replace each control character that a terminal would obey with a visible sign."""
    return text.translate(_STAND_INS)


def note(text: str, end: str = "\n") -> None:
    stderr.print(harmless(text), style="dim", end=end)


class ProgressBar:
    """A bar on a terminal, and elsewhere a line every `line_seconds`."""

    def __init__(
        self, *columns: str | progress.ProgressColumn, line_seconds: float, quiet_seconds: float = 0
    ) -> None:
        self._bar = progress.Progress(
            *columns, console=stderr, transient=True, auto_refresh=False, redirect_stdout=False
        )
        self._task = self._bar.add_task("")
        self._pause = _BAR_SECONDS if stderr.is_interactive else line_seconds
        self._due = time.monotonic() + (quiet_seconds or self._pause)

    def update(self, done: int, total: int, line: str, description: str = "") -> None:
        """Redraw the bar with its `description`, or print the `line`, if it is time to."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._pause
        if stderr.is_interactive:
            self._bar.update(self._task, completed=done, total=total, description=description)
            self._bar.start()
            self._bar.refresh()
        else:
            note(line)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


@contextmanager
def showing_download(download: Download) -> Iterator[Report]:
    total, saved = download.total_bytes, download.total_bytes - download.missing_bytes
    earlier = f", of which {format_size(saved)} is here" if saved else ""
    note(f"downloading {download.name}: {format_size(total)}{earlier}")
    columns = (
        progress.BarColumn(), progress.TaskProgressColumn(),
        progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(), "{task.description}",
    )  # fmt: skip

    def report(saved_bytes: int, activity: str) -> None:
        share = f"{format_size(saved_bytes)} of {format_size(total)} ({saved_bytes / total:.0%})"
        bar.update(saved_bytes, total, f"{share}, {activity}" if activity else share, activity)

    try:
        with closing(bar := ProgressBar(*columns, line_seconds=_DOWNLOAD_LINE_SECONDS)):
            yield report
    except KeyboardInterrupt:
        note("stopped; the same command goes on from here", end="")  # click ends the line
        raise
