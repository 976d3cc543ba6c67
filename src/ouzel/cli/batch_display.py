"""A batch job's progress and its final summary, on standard error."""

import threading

from rich.progress import BarColumn

from ouzel.batch.running import Executor, JobRun
from ouzel.cli.console import ProgressBar, note

_UPDATE_SECONDS = 0.5
_LINE_SECONDS = 30


def work_with_progress(run: JobRun, executor: Executor) -> None:
    """A thread shows the progress, since one step of the engine may take minutes."""
    total, is_over = run.done + run.left.requests, threading.Event()
    if run.done:
        note(f"going on: {run.done:,} of {run.requests:,} requests are done")
    bar = ProgressBar(BarColumn(), "{task.description}", line_seconds=_LINE_SECONDS)

    def keep_updating() -> None:
        while not is_over.wait(_UPDATE_SECONDS):
            seconds = run.seconds_for(run.left, executor.unfinished_tokens)
            left = "" if seconds is None else f", about {format_duration(seconds)} left"
            status = f"{run.done:,} of {total:,} requests{left}"
            bar.update(run.done, total, status, status)

    thread = threading.Thread(target=keep_updating, daemon=True)
    thread.start()
    try:
        run.work(executor)
    except KeyboardInterrupt:
        note(f"stopped after {run.done:,} of {total:,}; the same command goes on from here")
        raise
    finally:
        is_over.set()
        thread.join()
        bar.close()


def show_ending(run: JobRun) -> None:
    if count := run.answered.requests:
        note(
            f"{count:,} answered in {format_duration(run.seconds)}, or "
            f"{count * 3600 / run.seconds:,.0f} an hour: {run.prompt_tokens:,} tokens of "
            f"prompts and {run.output_tokens:,} of answers"
        )
    counts = run.results.counts
    faults = {
        "cut at max_tokens": counts.cut_by_limit,
        "cut by the context": counts.cut_by_context,
        "with broken JSON": counts.broken_json,
        "with an error": counts.errors,
    }
    told = "".join(f", {count:,} {fault}" for fault, count in faults.items() if count)
    if skipped := run.remarks.skipped_rows:
        told += f"; rows skipped: {skipped:,}"
    note(f"{run.results.path} has {counts.lines:,} of {run.requests:,} results{told}")
    if counts.cut_by_limit:
        note("a higher --max-tokens redoes the cut answers, unless their lines set a limit")
    if counts.notice:
        note(f"{counts.notice}, and the same command redoes such answers")
    if len(backends := run.pin.backends) > 1:
        note(f"the answers come from {' and '.join(backends)}, which round differently")
    for remark in run.about_keys():
        note(remark)
    if run.beyond.requests:
        seconds = run.seconds_for(run.beyond)
        estimate = "" if seconds is None else f" would take about {format_duration(seconds)}, and"
        note(f"the other {run.beyond.requests:,}{estimate} follow if you leave --limit out")


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
