"""A job's progress on standard error: a bar on a terminal, and elsewhere a line at times."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress

from ouzel.batch import Crew, Results, Tally
from ouzel.cli.display import note

_BAR_SECONDS = 0.5
_LINE_SECONDS = 30


@contextmanager
def showing(tally: Tally, crew: Crew) -> Iterator[None]:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False)
    total = tally.done + tally.left.requests
    if tally.earlier:
        note(f"going on: {tally.earlier:,} of {tally.requests:,} requests are done")

    def status() -> str:
        seconds = tally.seconds_for(tally.left, crew.unfinished_tokens)
        left = "" if seconds is None else f", about {format_duration(seconds)} left"
        return f"{tally.done:,} of {total:,} requests{left}"

    try:
        if console.is_interactive:
            columns = (BarColumn(), "{task.description}")
            with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
                task = bar.add_task(status(), total=total, completed=tally.done)

                def draw() -> None:
                    bar.update(task, completed=tally.done, description=status(), refresh=True)

                with _every(_BAR_SECONDS, draw):
                    yield
        else:
            with _every(_LINE_SECONDS, lambda: note(status())):
                yield
    except KeyboardInterrupt:
        note(f"stopped after {tally.done:,} of {total:,}; the same command goes on from here")
        raise


def show_ending(tally: Tally, results: Results, backends: list[str]) -> None:
    if count := tally.answered.requests:
        note(
            f"{count:,} answered in {format_duration(tally.seconds)}, or "
            f"{count * 3600 / tally.seconds:,.0f} an hour: {tally.prompt_tokens:,} tokens of "
            f"prompts and {tally.output_tokens:,} of answers"
        )
    counts = results.counts
    faults = {
        "cut at max_tokens": counts.cut_by_limit,
        "cut by the context": counts.cut_by_context,
        "with broken JSON": counts.broken_json,
        "with an error": counts.errors,
    }
    told = "".join(f", {count:,} {fault}" for fault, count in faults.items() if count)
    if skipped := tally.remarks.skipped_rows:
        told += f"; rows skipped: {skipped:,}"
    note(f"{results.path} has {counts.lines:,} of {tally.requests:,} results{told}")
    if counts.cut_by_limit:
        note("a higher --max-tokens redoes the cut answers, unless their lines set a limit")
    if counts.notice:
        note(f"{counts.notice}, and the same command redoes such answers")
    if len(backends) > 1:
        note(f"the answers come from {' and '.join(backends)}, which round differently")
    for remark in tally.remarks.about_keys():
        note(remark)
    if tally.beyond.requests:
        seconds = tally.seconds_for(tally.beyond)
        estimate = "" if seconds is None else f" would take about {format_duration(seconds)}, and"
        note(f"the other {tally.beyond.requests:,}{estimate} follow if you leave --limit out")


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
