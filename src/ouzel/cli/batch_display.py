"""A job's progress on standard error: a bar on a terminal, and elsewhere a line at times."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress

from ouzel.batch import Executor, JobProgress, Results
from ouzel.cli.display import note

_BAR_SECONDS = 0.5
_LINE_SECONDS = 30


@contextmanager
def showing(totals: JobProgress, executor: Executor) -> Iterator[None]:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    total = totals.done + totals.left.requests
    if totals.earlier:
        note(f"going on: {totals.earlier:,} of {totals.requests:,} requests are done")

    def status() -> str:
        seconds = totals.seconds_for(totals.left, executor.unfinished_tokens)
        left = "" if seconds is None else f", about {format_duration(seconds)} left"
        return f"{totals.done:,} of {total:,} requests{left}"

    try:
        if console.is_interactive:
            columns = (BarColumn(), "{task.description}")
            with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
                task = bar.add_task(status(), total=total, completed=totals.done)

                def draw() -> None:
                    bar.update(task, completed=totals.done, description=status(), refresh=True)

                with _every(_BAR_SECONDS, draw):
                    yield
        else:
            with _every(_LINE_SECONDS, lambda: note(status())):
                yield
    except KeyboardInterrupt:
        note(f"stopped after {totals.done:,} of {total:,}; the same command goes on from here")
        raise


def show_ending(totals: JobProgress, results: Results, backends: list[str]) -> None:
    if count := totals.answered.requests:
        note(
            f"{count:,} answered in {format_duration(totals.seconds)}, or "
            f"{count * 3600 / totals.seconds:,.0f} an hour: {totals.prompt_tokens:,} tokens of "
            f"prompts and {totals.output_tokens:,} of answers"
        )
    counts = results.counts
    faults = {
        "cut at max_tokens": counts.cut_by_limit,
        "cut by the context": counts.cut_by_context,
        "with broken JSON": counts.broken_json,
        "with an error": counts.errors,
    }
    told = "".join(f", {count:,} {fault}" for fault, count in faults.items() if count)
    if skipped := totals.remarks.skipped_rows:
        told += f"; rows skipped: {skipped:,}"
    note(f"{results.path} has {counts.lines:,} of {totals.requests:,} results{told}")
    if counts.cut_by_limit:
        note("a higher --max-tokens redoes the cut answers, unless their lines set a limit")
    if counts.notice:
        note(f"{counts.notice}, and the same command redoes such answers")
    if len(backends) > 1:
        note(f"the answers come from {' and '.join(backends)}, which round differently")
    for remark in totals.remarks.about_keys():
        note(remark)
    if totals.beyond.requests:
        seconds = totals.seconds_for(totals.beyond)
        estimate = "" if seconds is None else f" would take about {format_duration(seconds)}, and"
        note(f"the other {totals.beyond.requests:,}{estimate} follow if you leave --limit out")


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """In a thread, since a step may take minutes."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
