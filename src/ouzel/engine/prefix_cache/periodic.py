"""Periodic checkpoints, from which a model that cannot be rewound resumes when a prompt changes.

They lie at whole pages that do not depend on the text, so they confirm no guess that a page of
full attention would not.
"""

from collections.abc import Iterable, Iterator, Mapping

from ouzel.engine.kv_cache import KvCache
from ouzel.memory import PAGE_POSITIONS, Inventory, PageKind

_INTERVAL = 16 * PAGE_POSITIONS


def positions(inventory: Inventory, start: int, end: int) -> set[int]:
    """Where prefill from `start` to `end` takes them, if memory is ample."""
    forgets = inventory.window or inventory.page_bytes[PageKind.RECURRENT]
    return {at for at in range(_INTERVAL, end, _INTERVAL) if forgets and at >= start}


def nbytes(inventory: Inventory, caches: Iterable[KvCache]) -> int:
    """The memory that they take, with those that prefill has yet to reach."""
    pages = {page for kv in caches for page in kv.periodic_pages()}
    return sum(inventory.page_bytes[kind] for kind, _ in pages)


def drop_least_useful(weights: Mapping[KvCache, float]) -> bool:
    """Drop one from these caches, if any is left. Of equals it is the last, which fewest share."""
    choices = [(weights[kv] * use, at, kv) for kv in weights for at, use in _uses(kv)]
    if choices:
        _, position, kv = min(choices, key=lambda choice: (choice[0], -choice[1]))
        kv.drop_periodic(position)
    return bool(choices)


def _uses(kv: KvCache) -> Iterator[tuple[int, int]]:
    """For each: the tokens that it saves, times the number of places at which a change needs it."""
    marks = sorted([0, *kv.checkpoints, *kv.periodic])
    marks.append(marks[-1] + _INTERVAL)
    for before, at, after in zip(marks, marks[1:], marks[2:], strict=False):
        if at in kv.periodic:
            yield at, (at - before) * (after - at)
