"""Turns a model's list of byte-pair merges into an array of ids, for the native core."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

Merge = str | Sequence[str]  # two halves, as a pair or with a space between them
Merges = NDArray[np.uint32]  # [merges by rank, 3]: the left half, the right half and the result

_BATCH_MERGES = 8192  # at a time, since all of Gemma's as Python strings would be large


def pack_merges(merges: Iterable[Merge], ids: Mapping[str, int]) -> Merges:
    remaining, batches = iter(merges), [np.empty((0, 3), np.uint32)]
    while batch := list(islice(remaining, _BATCH_MERGES)):
        batches.append(_as_ids(batch, ids))
    return np.concatenate(batches)


def _as_ids(merges: list[Any], ids: Mapping[str, int]) -> Merges:
    try:
        halves = _halves(merges)
        lefts, rights = halves[::2], halves[1::2]
        texts = (*lefts, *rights, *map(operator.add, lefts, rights))
        return np.array(operator.itemgetter(*texts)(ids), np.uint32).reshape(3, -1).T.copy()
    except KeyError as error:
        raise ValueError(f"a merge makes no token, or uses none: {error}") from None


def _halves(merges: list[Any]) -> list[str]:
    if isinstance(merges[0], str):
        if set(map(str.count, merges, repeat(" "))) == {1}:
            return " ".join(merges).split(" ")
    elif set(map(len, merges)) == {2}:
        return list(chain.from_iterable(merges))
    raise ValueError("a merge makes no token, since it does not have two halves")
