"""An answer on standard output, with its reasoning, progress and statistics on standard error."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from ouzel.api import Answer, Messages, Model, Piece
from ouzel.engine.results import join_pieces
from ouzel.memory.sizes import format_size

_QUIET_SECONDS = 1  # a prompt that is over by then shows no progress
_LINE_SECONDS = 5  # between reports, where there is no terminal to draw a bar on

_console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def note(text: str) -> None:
    _console.print(text, style="dim")


def show_answer(
    model: Model, prompt: str | Messages, options: dict[str, Any], *, echo: bool = True
) -> Answer:
    progress = _PromptProgress()
    stream = model.stream(prompt, progress=progress.update, **options)
    with closing(progress), closing(stream):
        return join_pieces(_echoed(stream) if echo else stream)


def show_ending(answer: Answer, model: Model) -> None:
    """Say why an answer was cut, and what it cost."""
    stats = answer.stats
    if not explain_missing_answer(answer, model) and answer.finish_reason == "length":
        note(f"cut short: the answer reached {_limit(answer, model)}")
    new_tokens = stats.prompt_tokens - stats.cached_tokens
    prompt = _describe("prompt", new_tokens, stats.prompt_seconds, stats.prompt_disk_bytes)
    lines = [
        f"{prompt}, {stats.cached_tokens} more tokens cached" if stats.cached_tokens else prompt
    ]
    if stats.decode_tokens:
        decode = _describe(
            "decode", stats.decode_tokens, stats.decode_seconds, stats.decode_disk_bytes
        )
        lines.append(f"{decode}, {stats.hit_rate:.0%} of experts found in memory")
    peak, budget = format_size(stats.peak_memory_bytes), format_size(model.budget_bytes)
    note("\n".join([*lines, f"memory: {peak} at the peak, of {budget} ({stats.backend})"]))


def explain_missing_answer(answer: Answer, model: Model) -> bool:
    """Say why there is reasoning and no answer, if that is so."""
    if answer.text or not answer.reasoning:
        return False
    if answer.finish_reason == "length":
        limit = _limit(answer, model)
        note(f"no answer: the reasoning reached {limit}; allow more tokens, or use --no-think")
    else:
        note("no answer: the model stopped after reasoning; try again, or use --no-think")
    return True


def _limit(answer: Answer, model: Model) -> str:
    is_full = answer.stats.prompt_tokens + len(answer.tokens) >= model.context
    return f"the end of the context of {model.context} tokens" if is_full else "--max-tokens"


def _describe(phase: str, tokens: int, seconds: float, disk_bytes: int) -> str:
    return f"{phase}: {tokens} tokens at {tokens / seconds:.1f}/s, {format_size(disk_bytes)} read"


def _echoed(stream: Iterable[Piece]) -> Iterator[Piece]:
    reasoning = _Lines(lambda text: _console.out(text, style="dim", end=""))
    answer = _Lines(lambda text: print(text, end="", flush=True))
    try:
        for piece in stream:
            reasoning.write(piece.reasoning)
            if piece.text:
                reasoning.end()
                answer.write(piece.text)
            yield piece
    finally:  # so that an error or the statistics start on a line of their own
        reasoning.end()
        answer.end()


class _Lines:
    """Text that is written in pieces, and knows whether its last line is unfinished."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._is_open = False

    def write(self, text: str) -> None:
        if text:
            self._write(text)
            self._is_open = not text.endswith("\n")

    def end(self) -> None:
        if self._is_open:
            self.write("\n")


class _PromptProgress:
    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        columns = ("prompt", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        self._bar = Progress(
            *columns, console=_console, transient=True, auto_refresh=False, redirect_stdout=False
        )
        self._task = self._bar.add_task("prompt")

    def update(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total, refresh=True)
        if done == total:
            self.close()
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + _LINE_SECONDS
            if _console.is_interactive:
                self._bar.start()
            else:
                note(f"reading the prompt: {done} of {total} tokens")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
