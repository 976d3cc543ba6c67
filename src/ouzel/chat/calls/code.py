"""Follows Markdown's code blocks and inline code, in which a call is only quoted."""

import re

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*\Z)|~{3,})(.*)")
_TICKS = re.compile("`+")


class CodeTracker:
    def __init__(self) -> None:
        self._line: list[str] = []
        self._fence = self._ticks = ""  # what was open when this line began

    def feed(self, text: str) -> None:
        *ended, rest = text.split("\n")
        for end in ended:
            self._line.append(end)
            self._fence, self._ticks = self._open(is_line_whole=True)
            self._line = []
        self._line.append(rest)

    @property
    def opened(self) -> tuple[str, str]:
        """The fence of the block and the backticks of the inline code that are open, or ""."""
        return self._open(is_line_whole=False)

    def _open(self, *, is_line_whole: bool) -> tuple[str, str]:
        self._line = [line := "".join(self._line)]
        fence, ticks = _FENCE.match(line), self._ticks
        if self._fence:
            closes = fence and fence[1].startswith(self._fence) and not fence[2].strip()
            return ("" if closes else self._fence), ""
        if fence and fence[1] != ticks:
            return fence[1], ""
        if is_line_whole and not line.strip():
            return "", ""  # inline code ends with its paragraph
        for run in _TICKS.findall(line):
            ticks = "" if run == ticks else ticks or run
        return "", ticks
