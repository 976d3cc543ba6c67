"""An answer on standard output, with its reasoning, progress and statistics on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from ouzel.llm.model import Messages, Model
from ouzel.llm.results import Answer, Piece, Stats, join_pieces
from ouzel.sizes import format_size

_QUIET_SECONDS = 1  # a prompt that is over by then shows no progress
_LINE_SECONDS = 5  # between reports, where there is no terminal to draw a bar on

_STAND_INS = (
    {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}  # such as ␛
    | dict.fromkeys([*range(0x7F, 0xA0), 0x2028, 0x2029], 0xFFFD)
    | {ord("\r"): None}
)

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


class Writer(Protocol):
    """Shows text that arrives in pieces."""

    def write(self, text: str) -> None: ...

    def give_way(self) -> None:
        """Let other output come before the next piece: Gemma may reason again in mid-answer."""

    def end(self) -> None:
        """Finish what was written, if anything was, so that the next output has its own line."""


def harmless(text: str) -> str:
    """With a visible sign for each character that a terminal would obey."""
    return text.translate(_STAND_INS)


def note(text: str) -> None:
    _console.print(harmless(text), style="dim")


def plain_reasoning() -> Writer:
    return _Lines(lambda text: _console.out(text, style="dim", end=""), sys.stderr.isatty())


def plain_answer() -> Writer:
    return _Lines(lambda text: print(text, end="", flush=True), sys.stdout.isatty())


def show_answer(
    model: Model,
    prompt: str | Messages,
    options: dict[str, Any],
    *,
    echo: bool = True,
    writers: tuple[Writer, Writer] | None = None,
) -> Answer:
    """The `writers` take the reasoning and the answer. By default both are plain text."""
    reasoning, answer = writers or (plain_reasoning(), plain_answer())
    progress = _PromptProgress()
    stream = model.stream(prompt, progress=progress.update, **options)
    with closing(progress), closing(stream):
        try:
            return join_pieces(_echoed(stream, reasoning, answer) if echo else stream)
        finally:  # so that an error or the statistics start on a line of their own
            reasoning.end()
            answer.end()


def show_ending(answer: Answer, model: Model) -> None:
    """Say why an answer was cut, and what it cost."""
    explain_cut(answer)
    show_cost(answer.stats, model)


def explain_cut(answer: Answer) -> None:
    """Say why an answer is cut or missing, if it is."""
    is_missing = bool(answer.reasoning) and not answer.text
    if answer.notice:
        note(f"{answer.notice}, or use --no-think" if is_missing else answer.notice)
    elif is_missing and answer.finish_reason == "length":
        note("no answer: the reasoning reached --max-tokens; allow more tokens, or use --no-think")
    elif is_missing:
        note("no answer: the model stopped after reasoning; try again, or use --no-think")
    elif answer.finish_reason == "length":
        note("cut short: the answer reached --max-tokens")


def show_cost(stats: Stats, model: Model) -> None:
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
    if stats.drafted_tokens:
        lines.append(f"drafts: {stats.accepted_tokens} of {stats.drafted_tokens} tokens were right")
    peak, budget = format_size(stats.peak_memory_bytes), format_size(model.budget_bytes)
    lines.append(f"memory: {peak} at the peak, of {budget} ({stats.backend})")
    if model.gpu_budget_bytes:
        crossed = f"{format_size(stats.prompt_link_bytes)} over the link for the prompt"
        if stats.decode_tokens:
            crossed += (
                f", then {format_size(stats.decode_link_bytes / stats.decode_tokens)} a token"
            )
        lines.append(f"GPU: a budget of {format_size(model.gpu_budget_bytes)}; {crossed}")
    note("\n".join(lines))


def _describe(phase: str, tokens: int, seconds: float, disk_bytes: int) -> str:
    return f"{phase}: {tokens} tokens at {tokens / seconds:.1f}/s, {format_size(disk_bytes)} read"


def _echoed(stream: Iterable[Piece], reasoning: Writer, answer: Writer) -> Iterator[Piece]:
    for piece in stream:
        if piece.reasoning:
            answer.give_way()
            reasoning.write(piece.reasoning)
        if piece.text:
            reasoning.end()
            answer.write(piece.text)
        yield piece


class _Lines:
    """Text that is written in pieces, and knows whether its last line is unfinished."""

    def __init__(self, write: Callable[[str], None], is_terminal: bool) -> None:
        self._write = write
        self._is_terminal = is_terminal
        self._is_open = False

    def write(self, text: str) -> None:
        if text:
            self._write(harmless(text) if self._is_terminal else text)
            self._is_open = not text.endswith("\n")

    def give_way(self) -> None:
        """A newline here would change the answer that a pipe gets."""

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
