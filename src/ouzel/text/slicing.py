"""Cuts a long text where that changes no token, since encoding takes far more memory than text."""

import re
from collections.abc import Callable, Iterable

from ouzel.text.markers import WEDGE

Words = Callable[[str], Iterable[tuple[int, ...]]]

_SLICE_CHARACTERS = 3584  # or a few more, which is under 16 KB in any script
_WINDOW_CHARACTERS = 32
# A window cannot show how a run of spaces, digits or punctuation is divided, since that may depend
# on where the run began. So none is cut. A wedge hides what it follows.
_RUN_STARTS = (
    r"(?<=\S)[ \t]",
    r'(?<=[\w>])[\n,.;:"<，。、]',
    r"(?<=[^\W_])[!-&(-/:-@\[-`{-~]",  # any ASCII sign but ', which may go on with a word
    rf"(?<=[A-Za-z])(?!{WEDGE})\d",
)
_CANDIDATE = re.compile(rf"(?:{'|'.join(_RUN_STARTS)})(?<!{WEDGE}.)", re.DOTALL)
_SPACE = re.compile(
    rf"(?<=\S) (?<!{WEDGE} )"
)  # comes first, since Gemma's words start nowhere else


def find_cuts(text: str, words: Words, longest_added: int) -> list[int]:
    """Offsets from 0 to the text's length. `longest_added` is in characters, of any added token."""
    window = _WINDOW_CHARACTERS + longest_added
    cuts, start, step = [0], _SLICE_CHARACTERS, 1
    while candidate := _next_candidate(text, start):
        at = candidate.start()
        left, right = text[max(at - window, 0) : at], text[at : at + window]
        if [*words(left), *words(right)] == [*words(left + right)]:
            cuts.append(at)
            start, step = at + _SLICE_CHARACTERS, 1
        else:  # in some texts every candidate fails, and trying them all would be slow
            start, step = at + step, min(2 * step, _SLICE_CHARACTERS)
    return [*cuts, len(text)]


def _next_candidate(text: str, start: int) -> re.Match[str] | None:
    nearby = start + _SLICE_CHARACTERS // 8
    return _SPACE.search(text, start, nearby) or _CANDIDATE.search(text, start)
