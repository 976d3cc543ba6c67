"""An answer on a terminal, as it arrives.

A block that is finished is printed once. The open one is a draft, which is drawn again and again.
"""

import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from ouzel.cli import display
from ouzel.cli.chat.keyboard import deferring_ctrl_c
from ouzel.cli.chat.markdown import ending, finished_length, markdown_rows, wrapped
from ouzel.cli.chat.screen import Screen

_FRAME_SECONDS = 0.04
_DRAWING_SHARE = 0.02  # of the time, at most: decoding waits while a frame is drawn
_LONGEST_PAUSE_SECONDS = 2  # as after printing a huge block, which says nothing of the next


def can_redraw(console: Console) -> bool:
    return console.file.isatty() and not (console.is_dumb_terminal or console.legacy_windows)


def reasoning_writer(console: Console) -> display.Writer:
    if not can_redraw(console):
        return display.plain_reasoning()
    return Stream(console, lambda source: source.rstrip().rfind("\n") + 1, _dimmed_rows)


def answer_writer(console: Console) -> display.Writer:
    if not can_redraw(console):
        return display.plain_answer()
    return Stream(console, finished_length, markdown_rows)


class Stream:
    def __init__(
        self,
        console: Console,
        measure: Callable[[str], int],
        lay_out: Callable[[Console, str, int], Iterator[Text]],
    ) -> None:
        """`measure` finds how much of a text is finished, and `lay_out` makes rows of a text."""
        self._console = console
        self._screen = Screen(console)
        self._measure = measure
        self._lay_out = lay_out
        self._open = ""  # what has not been printed for good
        self._due = 0.0

    def write(self, text: str) -> None:
        text = display.harmless(text)
        self._open += text if self._open else text.lstrip("\n")
        if (began := time.monotonic()) >= self._due:
            self._draw()
            pause = (time.monotonic() - began) / _DRAWING_SHARE
            self._due = began + min(max(pause, _FRAME_SECONDS), _LONGEST_PAUSE_SECONDS)

    def give_way(self) -> None:
        self.end()

    def end(self) -> None:
        """Print the rest of the text for good, with an empty row below it."""
        if self._open:
            with deferring_ctrl_c():
                source, self._open = self._open.rstrip(), ""
                self._screen.show(self._lay_out(self._console, source, 0), [])
                self._screen.show([Text()], [])

    def _draw(self) -> None:
        cut = self._measure(self._open)
        finished = self._lay_out(self._console, self._open[:cut], 0) if cut else iter(())
        draft = self._lay_out(self._console, self._open[cut:], self._screen.draft_height)
        with deferring_ctrl_c():
            self._screen.show(finished, draft)
            self._open = self._open[cut:]


def _dimmed_rows(console: Console, source: str, tail: int) -> Iterator[Text]:
    shown = ending(source.removesuffix("\n"), tail * console.width)
    return wrapped(console, Text.assemble((shown, "dim")), console.width)
