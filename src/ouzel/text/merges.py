"""Byte-pair merges, in flat arrays. `tokenizers` needs ten times the memory for the same table."""

import heapq
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.text.spellings import Lexicon, Spellings

Merge = str | Sequence[str]  # two halves, as a pair or with a space between them

_BATCH_MERGES = 8192  # that are Python objects at one time
_GONE = -1  # in the place of a token that its left neighbour has absorbed


class Merges:
    """Which pairs of tokens join, and in what order: a merge's rank is its place in the list."""

    def __init__(self, merges: Iterable[Merge], ids: Mapping[str, int]) -> None:
        remaining, batches = iter(merges), [np.empty((3, 0), np.uint32)]
        while batch := list(islice(remaining, _BATCH_MERGES)):
            batches.append(_as_ids(batch, ids))
        lefts, rights, results = np.concatenate(batches, axis=1)
        pairs = lefts.astype(np.uint64) << np.uint64(32) | rights
        ranks = np.argsort(pairs, kind="stable")
        # Views give plain integers, far faster than indexing an array does.
        self._sorted_pairs = pairs[ranks].data
        self._sorted_ranks = ranks.astype(np.uint32).data
        self._results = results.copy().data  # by rank

    def apply(self, word: Sequence[int]) -> list[int]:
        return _join_pairs(word, self._rank, self._results)

    def _rank(self, left: int, right: int) -> int | None:
        pair = left << 32 | right
        place = bisect_right(self._sorted_pairs, pair) - 1  # of repeats, the last counts
        is_listed = place >= 0 and self._sorted_pairs[place] == pair
        return self._sorted_ranks[place] if is_listed else None


class RankedMerges:
    """As in tiktoken, two tokens join if together they spell a token, whose id is the rank."""

    def __init__(self, spellings: Spellings, lexicon: Lexicon) -> None:
        self._spellings = spellings
        self._lexicon = lexicon

    def apply(self, word: Sequence[int]) -> list[int]:
        return _join_pairs(word, self._rank, range(self._spellings.size))

    def _rank(self, left: int, right: int) -> int | None:
        return self._lexicon.find(self._spellings[left] + self._spellings[right])


def _join_pairs(
    word: Sequence[int], rank_of: Callable[[int, int], int | None], results: Sequence[int]
) -> list[int]:
    """Join the pair of the lowest rank, the leftmost of equals, until no pair has a rank."""
    tokens = [*word, _GONE]  # so that every token has one after it
    after, before = list(range(1, len(tokens) + 1)), list(range(-1, len(tokens)))
    queue: list[tuple[int, int, int, int]] = []

    def offer(at: int) -> None:
        left, right = tokens[at], tokens[after[at]]
        if (rank := rank_of(left, right)) is not None:
            heapq.heappush(queue, (rank, at, left, right))

    for at in range(len(word) - 1):
        offer(at)
    while queue:
        rank, at, left, right = heapq.heappop(queue)
        if tokens[at] == left and tokens[absorbed := after[at]] == right:
            tokens[at], tokens[absorbed] = results[rank], _GONE
            after[at], before[after[absorbed]] = after[absorbed], at
            if before[at] >= 0:
                offer(before[at])
            if after[at] < len(word):
                offer(at)
    return [token for token in tokens if token != _GONE]


def _as_ids(merges: list[Any], ids: Mapping[str, int]) -> NDArray[np.uint32]:
    """The left halves, the right halves and the results: [3, merges]."""
    try:
        halves = _halves(merges)
        lefts, rights = halves[::2], halves[1::2]
        texts = (*lefts, *rights, *map(operator.add, lefts, rights))
        return np.array(operator.itemgetter(*texts)(ids), np.uint32).reshape(3, -1)
    except KeyError as error:
        raise ValueError(f"a merge makes no token, or uses none: {error}") from None


def _halves(merges: list[Any]) -> list[str]:
    if isinstance(merges[0], str):
        if set(map(str.count, merges, repeat(" "))) == {1}:
            return " ".join(merges).split(" ")
    elif set(map(len, merges)) == {2}:
        return list(chain.from_iterable(merges))
    raise ValueError("a merge makes no token, since it does not have two halves")
