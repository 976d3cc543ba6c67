"""Draws an answer on a terminal as it arrives, and keeps key presses from disturbing it.

A block that is finished is printed once. The open one is a draft, which is drawn again and again.
"""

import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate, chain, takewhile
from operator import eq

from rich.cells import chop_cells
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from ouzel.cli.chat.markdown import ending, finished_length, markdown_rows, wrapped
from ouzel.cli.console import harmless
from ouzel.cli.display import PlainWriter, Writer

_FRAME_SECONDS = 0.04
_DRAWING_SHARE = 0.02  # of the time, at most: decoding waits while a frame is drawn
_LONGEST_PAUSE_SECONDS = 2  # so that one huge block does not delay the frames after it

_MARK_PASTES, _UNMARK_PASTES = "\x1b[?2004h", "\x1b[?2004l"
_UP_AND_ERASE = "\x1b[{}F\x1b[J"
# A draft's row takes one line even if the terminal finds some character wider than we do.
_UNWRAPPED = "\x1b[?7l{}\x1b[?7h"


def can_redraw(console: Console) -> bool:
    return console.file.isatty() and not (console.is_dumb_terminal or console.legacy_windows)


def reasoning_writer(console: Console) -> Writer:
    if not can_redraw(console):
        return PlainWriter(is_reasoning=True)
    return LiveWriter(console, lambda source: source.rstrip().rfind("\n") + 1, _dimmed_rows)


def answer_writer(console: Console) -> Writer:
    if not can_redraw(console):
        return PlainWriter(is_reasoning=False)
    return LiveWriter(console)


@dataclass
class LiveWriter:
    console: Console
    measure: Callable[[str], int] = finished_length  # how much of a text is finished
    lay_out: Callable[[Console, str, int], Iterator[Text]] = markdown_rows
    _open: str = ""  # the text that has not been printed for good
    _draft: list[str] = field(default_factory=list)  # its rows on the screen
    _due: float = 0

    def write(self, text: str) -> None:
        text = harmless(text)
        self._open += text if self._open else text.lstrip("\n")
        if (began := time.monotonic()) >= self._due:
            self._draw()
            pause = (time.monotonic() - began) / _DRAWING_SHARE
            self._due = began + min(max(pause, _FRAME_SECONDS), _LONGEST_PAUSE_SECONDS)

    def end(self) -> None:
        """Print the rest of the text for good, with an empty row below it."""
        if self._open:
            with _deferring_ctrl_c():
                source, self._open = self._open.rstrip(), ""
                self._show(chain(self.lay_out(self.console, source, 0), [Text()]), [])

    give_way = end

    def _draw(self) -> None:
        cut = self.measure(self._open)
        height = max(1, self.console.height - 2)  # the cursor cannot reach a row that scrolled away
        finished = self.lay_out(self.console, self._open[:cut], 0) if cut else iter(())
        draft = deque(self.lay_out(self.console, self._open[cut:], height), height)
        width = self.console.width
        folded = deque(chain.from_iterable(_folded(row, width) for row in draft), height)
        with _deferring_ctrl_c():
            self._show(finished, folded)
            self._open = self._open[cut:]

    def _show(self, finished: Iterable[Text], draft: Iterable[Text]) -> None:
        """Print `finished` for good, and redraw the draft from the first row that has changed."""
        rows = [self._encode(row) for row in draft]
        printed = "".join(self._encode(row) + "\n" for row in finished)
        same = 0 if printed else sum(takewhile(bool, map(eq, rows, self._draft)))
        stale = len(self._draft) - same
        erasing = _UP_AND_ERASE.format(stale) if stale else ""
        drafted = "".join(row + "\n" for row in rows[same:])
        self.console.file.write(erasing + printed + (drafted and _UNWRAPPED.format(drafted)))
        self.console.file.flush()
        self._draft = rows

    def _encode(self, row: Text) -> str:
        parts = []
        for text, style, _ in row.render(self.console):
            if style and self.console.no_color:
                style = style.without_color
            parts.append(style.render(text, color_system=ColorSystem.STANDARD) if style else text)
        return "".join(parts)


def _folded(row: Text, width: int) -> Iterator[Text]:
    if row.cell_len <= width:
        return iter([row])
    return iter(row.divide(accumulate(map(len, chop_cells(row.plain, width)[:-1]))))


def _dimmed_rows(console: Console, source: str, tail: int) -> Iterator[Text]:
    shown = ending(source.removesuffix("\n"), tail * console.width)
    return wrapped(console, Text.assemble((shown, "dim")), console.width)


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Delay Ctrl-C until the block ends: half a frame would leave the cursor at an unknown row."""
    presses = []
    handler = signal.signal(signal.SIGINT, lambda *_: presses.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if presses:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def holding_keys() -> Iterator[None]:
    """Turn echo off, and keep what is typed or pasted unchanged for the next prompt."""
    if sys.platform == "win32":  # its console echoes only while it is read
        yield
    else:
        import termios

        before = termios.tcgetattr(sys.stdin)
        inputs, outputs, controls, local, *rest = before
        local = local & ~(termios.ECHO | termios.ICANON) | termios.NOFLSH
        held = [inputs & ~termios.ICRNL, outputs, controls, local, *rest]
        try:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, held)
            print(_MARK_PASTES, end="", flush=True)
            yield
        finally:
            with suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
            print(_UNMARK_PASTES, end="", flush=True)
