"""An answer on standard output, with its reasoning, progress and statistics on standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, Protocol

from rich.progress import BarColumn, MofNCompleteColumn, TimeRemainingColumn

from ouzel.cli.console import ProgressBar, harmless, note, stderr
from ouzel.llm.model import Messages, Model
from ouzel.llm.results import Answer, Piece, Stats, join_pieces
from ouzel.sizes import format_size

_QUIET_SECONDS = 1  # a prefill that is over by then shows no progress
_LINE_SECONDS = 5  # between reports, where there is no terminal to draw a bar on


class Writer(Protocol):
    """Shows text that arrives in pieces."""

    def write(self, text: str) -> None: ...

    def give_way(self) -> None:
        """Let other output come before the next piece: Gemma may reason again in mid-answer."""

    def end(self) -> None:
        """Finish what was written, if anything was, so that the next output has its own line."""


class PlainWriter:
    """Writes the answer to standard output, or the reasoning, dimmed, to standard error."""

    def __init__(self, *, is_reasoning: bool) -> None:
        self._is_reasoning = is_reasoning
        self._is_terminal = (sys.stderr if is_reasoning else sys.stdout).isatty()
        self._is_in_line = False

    def write(self, text: str) -> None:
        shown = harmless(text) if self._is_terminal else text
        if self._is_reasoning:
            stderr.out(shown, style="dim", end="")
        else:
            print(shown, end="", flush=True)
        self._is_in_line = not text.endswith("\n") if text else self._is_in_line

    def give_way(self) -> None:
        """A newline here would change the answer that a pipe gets."""

    def end(self) -> None:
        if self._is_in_line:
            self.write("\n")


def show_answer(
    model: Model,
    prompt: str | Messages,
    options: dict[str, Any],
    *,
    echo: bool = True,
    writers: tuple[Writer, Writer] | None = None,
) -> Answer:
    """Generate and show an answer. The `writers` get its reasoning and its text."""
    reasoning, answer = writers or (PlainWriter(is_reasoning=True), PlainWriter(is_reasoning=False))
    columns = ("prompt", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = ProgressBar(*columns, line_seconds=_LINE_SECONDS, quiet_seconds=_QUIET_SECONDS)

    def show_prefill(done: int, total: int) -> None:
        if done == total:
            bar.close()
        else:
            bar.update(done, total, f"prefill: {done} of {total} tokens")

    stream = model.stream(prompt, progress=show_prefill, **options)
    with closing(bar), closing(stream):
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
    cached = f", {stats.cached_tokens} more tokens cached" if stats.cached_tokens else ""
    lines = [prompt + cached]
    if stats.decode_tokens:
        decode = _describe(
            "decode", stats.decode_tokens, stats.decode_seconds, stats.decode_disk_bytes
        )
        hits = f", {stats.hit_rate:.0%} of experts found in memory"
        lines.append(decode + hits if model.plan.needs.inventory.expert_bytes else decode)
    if stats.drafted_tokens:
        lines.append(f"drafts: {stats.accepted_tokens} of {stats.drafted_tokens} tokens were right")
    peak, budget = format_size(stats.peak_memory_bytes), format_size(model.budget_bytes)
    lines.append(f"memory: {peak} at the peak, of {budget} ({stats.backend})")
    if helper := model.engine.helper:
        role = "has failed, and is left out" if helper.is_left_out else "helps with prompts"
        lines.append(f"GPU: the {helper.name} {role}")
        if model.gpu_budget_bytes:
            copied = format_size(stats.prompt_link_bytes + stats.decode_link_bytes)
            lines[-1] += f", in {format_size(model.gpu_budget_bytes)}; {copied} copied to it"
    elif model.gpu_budget_bytes:
        copied = f"{format_size(stats.prompt_link_bytes)} over PCIe for the prompt"
        if stats.decode_tokens:
            copied += f", then {format_size(stats.decode_link_bytes / stats.decode_tokens)} a token"
        lines.append(f"GPU: a budget of {format_size(model.gpu_budget_bytes)}; {copied}")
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
