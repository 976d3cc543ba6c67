"""The bottom of a terminal: rows that are printed for good, and below them a draft."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

from rich.cells import chop_cells
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

_UP_AND_ERASE = "\x1b[{}F\x1b[J"
# A draft's row takes one line even if the terminal finds some character wider than we do.
_UNWRAPPED = "\x1b[?7l{}\x1b[?7h"


class Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._draft: list[str] = []

    @property
    def draft_height(self) -> int:
        """The most rows of a draft: the cursor cannot go back to one that has scrolled away."""
        return max(1, self._console.height - 2)

    def show(self, finished: Iterable[Text], draft: Iterable[Text]) -> None:
        """Print `finished` for good, and replace the last draft by as much of `draft` as fits."""
        width, height = self._console.width, self.draft_height
        folded = chain.from_iterable(_folded(row, width) for row in deque(draft, height))
        rows = [self._encode(row) for row in deque(folded, height)]
        printed = "".join(self._encode(row) + "\n" for row in finished)

        same = 0
        while not printed and same < min(len(rows), len(self._draft)):
            if rows[same] != self._draft[same]:
                break
            same += 1
        stale = len(self._draft) - same
        erasing = _UP_AND_ERASE.format(stale) if stale else ""
        drafted = "".join(row + "\n" for row in rows[same:])
        self._console.file.write(erasing + printed + (drafted and _UNWRAPPED.format(drafted)))
        self._console.file.flush()
        self._draft = rows

    def _encode(self, row: Text) -> str:
        parts = []
        for text, style, _ in row.render(self._console):
            if style and self._console.no_color:
                style = style.without_color
            parts.append(style.render(text, color_system=ColorSystem.STANDARD) if style else text)
        return "".join(parts)


def _folded(row: Text, width: int) -> Iterator[Text]:
    if row.cell_len <= width:
        return iter([row])
    return iter(row.divide(accumulate(map(len, chop_cells(row.plain, width)[:-1]))))
