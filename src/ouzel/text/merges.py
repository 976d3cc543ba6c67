"""Checks BPE merges, since `tokenizers` panics on a bad one and prints a trace as it does."""

from collections.abc import Container, Iterable, Iterator, Sequence


def checked_merges(
    merges: Iterable[str | Sequence[str]], vocabulary: Container[str]
) -> Iterator[tuple[str, str]]:
    """The pairs in `merges`, where each is a pair already or has a space between its halves."""
    for merge in merges:
        pair = merge.split(" ") if isinstance(merge, str) else merge
        if len(pair) != 2 or pair[0] + pair[1] not in vocabulary:
            raise ValueError(f"the merge {merge!r} makes no token")
        yield pair[0], pair[1]
