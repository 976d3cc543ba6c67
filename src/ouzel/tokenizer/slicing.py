"""Cuts a long text where that changes no token, since encoding takes far more memory than text."""

import re
from collections.abc import Callable

from ouzel.tokenizer.special_tokens import WEDGE

Split = Callable[[str], tuple[list[str], list[int]]]  # gives a text's words and their ids

_SLICE_CHARACTERS = 3072  # or a few more, which is under 16 KB in any script
_SEARCH_CHARACTERS = 1 << 16  # at a time, since a search holds the GIL
_WINDOW_CHARACTERS = 32
# Where a cut is tried. It is made if the window of text around it has the same words with the cut
# as without. A window cannot show how a run of spaces or signs is divided, which may depend on
# where the run began, so such runs are never cut. Nor is the place after a wedge, since the wedge
# is removed before splitting, and so hides the character that really comes before.
_PLACES = (
    r"(?<=\S)[ \t]",
    r'(?<=[\w>])[\n,.;:"<，。、]',
    r"(?<=[^\W_])[!-&(-/:-@\[-`{-~]",  # any ASCII sign but ', which may go on with a word
    rf"(?<=[A-Za-z])(?!{WEDGE})\d",
    rf"(?<=\d{{64}})(?!{WEDGE})\d",
)
# No place is a letter or follows a space. Testing that first makes the search quick on long runs.
_CANDIDATE = re.compile(rf"(?![A-Za-z])(?<=\S)(?:{'|'.join(_PLACES)})(?<!{WEDGE}.)", re.DOTALL)
_SPACE = re.compile(rf"(?<=\S) (?<!{WEDGE} )")


def find_cuts(text: str, split: Split, longest_added: int) -> list[int]:
    """The offsets between slices, from 0 to the text's length.

    `longest_added` is the length of the longest added token, in characters.
    """
    window = _WINDOW_CHARACTERS + longest_added
    cuts, start, step = [0], _SLICE_CHARACTERS, 1
    while candidate := _next_candidate(text, start):
        at = candidate.start()
        # Two windows that start one character apart, so that a run of digits that is split into
        # groups fails in at least one of them.
        lefts = (text[max(at - length, 0) : at] for length in (window, window + 1))
        if all(_splits_alike(split, left, text[at : at + window]) for left in lefts):
            cuts.append(at)
            start, step = at + _SLICE_CHARACTERS, 1
        else:  # in some texts every candidate fails, and trying them all would be slow
            start, step = at + step, min(2 * step, _SLICE_CHARACTERS)
    return [*cuts, len(text)]


def _splits_alike(split: Split, left: str, right: str) -> bool:
    (left_words, left_ids), (right_words, right_ids) = split(left), split(right)
    return (left_words + right_words, left_ids + right_ids) == split(left + right)


def _next_candidate(text: str, start: int) -> re.Match[str] | None:
    """The next place to try. A space nearby comes first, since Gemma's words start only there."""
    if space := _SPACE.search(text, start, start + _SLICE_CHARACTERS // 8):
        return space
    for at in range(start, len(text), _SEARCH_CHARACTERS):
        stop = at + _SEARCH_CHARACTERS
        if (found := _CANDIDATE.search(text, at, stop + len(WEDGE))) and found.start() < stop:
            return found
    return None
