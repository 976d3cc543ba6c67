"""Markdown as the terminal and the web page both read it: what is not clearly markup stays.

CommonMark would drop characters from sums, paths, globs, names and TeX, which models write bare.
"""

import re
import unicodedata
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

SCHEMES = {"http", "https", "mailto"}  # that a link must have, so that `handlers[0](event)` is text

_BlockRule = Callable[[StateBlock, int, int, bool], bool]
_InlineRule = Callable[[StateInline, bool], bool]

_VERBATIM = re.compile(
    r"""
    \\[!-/:-@\[-`{-~]  # a backslash keeps the next sign from being markup, and is itself shown
    | \*\*/\* | (?<!\S)\*\.\*?  # globs: **/*.py, *.py and *.*
    | (?<=\()\*+\w+\)  # pointers and arguments: (*p) and f(**options)
    | __+  # names: __init__
    """,
    re.VERBOSE,
)
_CODE_SPAN = re.compile(r"`[^`]*`")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_TEX_CLOSERS = {"$$": "$$", "\\[": "\\]", "\\begin{": "\\end{"}


class MarkdownParser(MarkdownIt):
    """CommonMark with tables and strikethrough, and without HTML, entities or images."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"html": False, "breaks": True})
        self.enable(["table", "strikethrough"])
        # Fetching an image would tell a stranger whatever its address holds.
        self.disable(["entity", "image", "reference"])
        blocks, spans = self.block.ruler, self.inline.ruler
        blocks.at("table", _unless(_has_spare_cells, rules_block.table), {"alt": ["paragraph"]})
        blocks.at("lheading", _unless(_ends_in_operator, rules_block.lheading))
        blocks.at("blockquote", _quote, {"alt": ["paragraph", "blockquote", "list"]})
        blocks.before("lheading", "tex", _tex, {"alt": ["paragraph"]})
        spans.at("escape", _verbatim)
        spans.at("link", _link)
        spans.at("emphasis", _around_words(rules_inline.emphasis.tokenize))
        spans.at("strikethrough", _around_words(rules_inline.strikethrough.tokenize))

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(tuple(f"{scheme}:" for scheme in SCHEMES))

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link


def _unless(is_text: Callable[[list[str]], bool], rule: _BlockRule) -> _BlockRule:
    """Wrap a block rule, so that it gives back the lines that `is_text` finds to be no markup."""

    def guarded(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        count = len(state.tokens)
        is_block = rule(state, start, end, silent)
        if is_block and not silent and is_text([_line(state, n) for n in range(start, state.line)]):
            del state.tokens[count:]
            state.line = start
            return False
        return is_block

    return guarded


def _has_spare_cells(lines: list[str]) -> bool:
    """Whether a table has a row with more cells than its header, which CommonMark would drop."""
    counts = [len(_CELL_EDGE.findall(line.removeprefix("|").removesuffix("|"))) for line in lines]
    return max(counts) > counts[1]


def _ends_in_operator(lines: list[str]) -> bool:
    """Whether a heading's underline is as short as `=` or `--`."""
    return len(lines[-1]) < len("===")


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark's block quote, except for a comparison such as `>= 5`, and Python's prompt."""
    is_text = _line(state, start).startswith((">=", ">>> "))
    return not is_text and rules_block.blockquote(state, start, end, silent)


def _tex(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take TeX of several lines as one paragraph, so that `+ b` in it starts no list."""
    first = _line(state, start)
    closer = _awaited_closer(_CODE_SPAN.sub("", first))
    if not closer or silent:
        return bool(closer)
    is_sure = first in _TEX_CLOSERS  # otherwise it may be a price, as in `Cost: $$`
    stop = start + 1
    while stop < end and not (line := _line(state, stop)).startswith("```"):
        if not is_sure and (not line or state.sCount[stop] < state.blkIndent):
            break
        stop += 1
        if closer in line:
            break
    state.push("paragraph_open", "p", 1).map = [start, stop]
    text = state.push("inline", "", 0)
    text.content, text.children = state.getLines(start, stop, state.blkIndent, False).strip(), []
    state.push("paragraph_close", "p", -1)
    state.line = stop
    return True


def _awaited_closer(line: str) -> str | None:
    for opener, closer in _TEX_CLOSERS.items():
        opened = line.count(opener)
        if opened % 2 if opener == closer else opened > line.count(closer):
            return closer
    return None


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def _verbatim(state: StateInline, silent: bool) -> bool:
    if not (match := _VERBATIM.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("text", "", 0).content = match[0]
    state.pos = match.end()
    return True


def _link(state: StateInline, silent: bool) -> bool:
    """CommonMark's link, except for one without an address, such as `handlers[0]()`."""
    start = state.pos
    if not rules_inline.link(state, True):
        return False
    label_and_address, state.pos = state.src[start : state.pos - 1], start
    return not label_and_address.rstrip().endswith("](") and rules_inline.link(state, silent)


def _around_words(rule: _InlineRule) -> _InlineRule:
    """Wrap the rule of `*`, `_` or `~`, so that those marks count only around whole words."""

    def guarded(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.delimiters)
        if not rule(state, silent):
            return False
        before = state.src[start - 1] if start else " "
        after = state.src[state.pos : state.pos + 1] or " "
        for delimiter in state.delimiters[count:]:
            delimiter.open = delimiter.open and _may_open(before, after)
            delimiter.close = delimiter.close and _may_close(before, after)
        return True

    return guarded


def _may_open(before: str, after: str) -> bool:
    """Whether a mark may open emphasis. Not in `2*3`, `(a)*b` and `COUNT(*)`."""
    return _parts_words(before) or (before in "([\"'-*_~" and (after.isalnum() or after in "`["))


def _may_close(before: str, after: str) -> bool:
    """Whether a mark may close emphasis. Not in `*p*q`, `a*(b)`, `src/*.py`, `x^*` and `"*"`."""
    is_operand = before in "([{/^" or before == after
    return not is_operand and (_parts_words(after) or after in ".,;:!?)]\"'-*_~")


def _parts_words(character: str) -> bool:
    """Whether a character can part words: a space, a sign such as `—`, or a Chinese character."""
    if character.isascii():
        return character.isspace()
    return not character.isalnum() or unicodedata.east_asian_width(character) == "W"
