"""The paged KV cache of one sequence, with its sliding windows and recurrent state."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ouzel.backends import NO_PAGE, Span
from ouzel.memory import PAGE_POSITIONS, Inventory, Ledger, PageKind, page_count, window_pages


class PageKey(NamedTuple):
    """Names one page of a sequence."""

    kind: PageKind
    key: int  # the page's index, or for recurrent state its position


class KvCache:
    """A step writes only past the committed tokens, so one that fails changes nothing.

    Sliding windows and recurrent layers forget, so they cannot be rewound to every position, but
    only to a checkpoint. Its pages are kept when the sequence passes it, even within a step.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._pages: list[int] = []
        self._window: dict[int, int] = {}  # by index
        self._recurrent: dict[int, int] = {}  # by position
        self.checkpoints: set[int] = set()
        self.periodic: set[int] = set()  # more checkpoints, at intervals, in case a prompt changes
        self.tokens: list[int] = []

    @property
    def own_tokens(self) -> int:
        """About how many of its tokens no other KV cache shares. Shared pages come first."""
        is_shared = self._ledger.is_shared
        shared = bisect_left(self._pages, True, key=lambda p: not is_shared(PageKind.FULL, p))
        return max(0, len(self.tokens) - shared * PAGE_POSITIONS)

    def page(self, at: PageKey) -> memoryview:
        """A page's bytes, valid until the next call. After writing them, call `page_changed`."""
        return self._ledger.pools.page_memory(at.kind, self._table(at.kind)[at.key])

    def page_changed(self, at: PageKey) -> None:
        self._ledger.pools.page_changed(at.kind, self._table(at.kind)[at.key])

    def missing_bytes(self, rows: int, drafts: int = 0) -> int:
        """The memory that `span` would add for so many rows. It may be negative."""
        end = len(self.tokens) + rows
        counts = [page_count(end) - len(self._pages)]
        for kind, held, wanted in self._window_and_recurrent(end, drafts):
            counts.append(len(wanted - held.keys()) - len(self._spare(kind, held, wanted)))
        return self._needs.pages_bytes(*counts)

    def span(self, tokens: Sequence[int], outputs: int, drafts: int = 0) -> Span:
        """Make room for the next tokens. The last `drafts` of them may be taken back."""
        position, end = len(self.tokens), len(self.tokens) + len(tokens)
        self._hold(end, drafts)
        indices = range(len(self._pages) if self._needs.inventory.window else 0)
        window = [self._window.get(index, NO_PAGE) for index in indices]
        recurrent = sorted(item for item in self._recurrent.items() if item[0] >= position)
        if recurrent and position == 0:
            recurrent.insert(0, (0, NO_PAGE))
        return Span(tokens, position, outputs, self._pages, window, recurrent)

    def commit(self, span: Span, rows: int | None = None) -> None:
        """Keep a span's rows, or its first few. Spare recurrent pages stay, for the next step."""
        self.tokens.extend(span.tokens[:rows])
        self._exchange(*self._window_and_recurrent(len(self.tokens))[0])

    def can_resume_at(self, position: int) -> bool:
        """Whether it still has every page that is needed to continue from this position."""
        window, recurrent = _needed_at(self._needs.inventory, [position])
        has_pages = window <= self._window.keys() and recurrent <= self._recurrent.keys()
        return has_pages and position <= len(self.tokens)

    def last_resumable(self, shared: int) -> int:
        """The last position, within the first `shared` tokens, that it can resume at."""
        shared = min(shared, len(self.tokens))
        positions = (shared, *self.checkpoints, *self.periodic, 0)
        return max(p for p in positions if p <= shared and self.can_resume_at(p))

    def fork(self, position: int, checkpoints: Iterable[int]) -> "KvCache":
        """A cache that shares these pages up to a resumable position. `detach` it before use."""
        fork, share = KvCache(self._ledger), self._ledger.share_page
        fork.tokens = self.tokens[:position]
        fork.checkpoints = {p for p in checkpoints if p > position or self.can_resume_at(p)}
        fork.periodic = {p for p in self.periodic if p <= position}
        fork._pages = [share(PageKind.FULL, page) for page in self._pages[: page_count(position)]]
        for kind, held, wanted in fork._window_and_recurrent(position):
            held.update({key: share(kind, self._table(kind)[key]) for key in wanted})
        return fork

    def detach(self) -> None:
        """Copy the shared pages that the next row would write to. The budget must have room."""
        index, filled = divmod(len(self.tokens), PAGE_POSITIONS)
        for kind in [PageKind.FULL, *([PageKind.WINDOW] if self._window else [])] if filled else []:
            table = self._table(kind)
            if self._ledger.is_shared(kind, shared := table[index]):
                copy = self._ledger.take_page(kind)
                self._ledger.settle()
                self._ledger.pools.copy_page(kind, shared, copy)
                table[index] = copy
                self._ledger.give_back(kind, shared)

    def allocate(self, tokens: list[int], checkpoints: Iterable[int]) -> None:
        """Take blank pages for these tokens, which the caller fills. The budget must have room."""
        self.tokens = tokens
        self.keep_checkpoints(p for p in checkpoints if p >= len(tokens))
        self._ledger.settle()

    def keep_checkpoints(self, positions: Iterable[int]) -> None:
        """Give back every page that neither these nor the next row need."""
        self.checkpoints = set(positions)
        self._hold(len(self.tokens))

    def drop_checkpoint(self, costly_tokens: float = math.inf) -> bool:
        """Drop the checkpoint that saves the least prefill, unless it saves `costly_tokens`.

        Says whether it dropped one. The last always stays. Of four, the third goes first, since it
        serves only an edited message.
        """
        positions = sorted(self.checkpoints)
        savings = {at: at - before for before, at in pairwise([0, *positions[:-1]])}
        if len(positions) > 3:
            savings[positions[-2]] = 0
        if min(savings.values(), default=math.inf) >= costly_tokens:
            return False
        self.keep_checkpoints(self.checkpoints - {min(savings, key=savings.__getitem__)})
        return True

    def drop_periodic(self, position: int) -> None:
        self.periodic.remove(position)
        self._hold(len(self.tokens))

    def periodic_pages(self) -> Iterator[tuple[PageKind, object]]:
        """The pages that only periodic checkpoints need. Caches that share one name it alike."""
        inventory = self._needs.inventory
        needed = _needed_at(inventory, self.periodic), _needed_at(inventory, self.checkpoints)
        for kind, keys, others in zip((PageKind.WINDOW, PageKind.RECURRENT), *needed, strict=True):
            held = self._window if kind == PageKind.WINDOW else self._recurrent
            yield from ((kind, held.get(key, (self, key))) for key in keys - others)

    def free(self) -> None:
        self.tokens, self.periodic = [], set()
        self.keep_checkpoints(())

    def _table(self, kind: PageKind) -> list[int] | dict[int, int]:
        return (self._pages, self._window, self._recurrent)[kind]

    def _window_and_recurrent(
        self, end: int, drafts: int = 0
    ) -> list[tuple[PageKind, dict[int, int], set[int]]]:
        """For these two kinds: the pages that are held, and the keys that a step to `end` needs."""
        positions = [len(self.tokens), *range(end - drafts, end + 1)]
        positions += [p for p in (*self.checkpoints, *self.periodic) if p < end]
        window, recurrent = _needed_at(self._needs.inventory, positions)
        return [
            (PageKind.WINDOW, self._window, window),
            (PageKind.RECURRENT, self._recurrent, recurrent),
        ]

    def _hold(self, end: int, drafts: int = 0) -> None:
        while len(self._pages) > page_count(end):
            self._ledger.give_back(PageKind.FULL, self._pages.pop())
        while len(self._pages) < page_count(end):
            self._pages.append(self._ledger.take_page(PageKind.FULL))
        for change in self._window_and_recurrent(end, drafts):
            self._exchange(*change)

    def _spare(self, kind: PageKind, held: dict[int, int], wanted: set[int]) -> list[int]:
        return [key for key in held.keys() - wanted if not self._ledger.is_shared(kind, held[key])]

    def _exchange(self, kind: PageKind, held: dict[int, int], wanted: set[int]) -> None:
        """Hold just the wanted pages. Spare ones are reused, as a new one has to be cleared."""
        if wanted == held.keys():
            return
        spare = self._spare(kind, held, wanted)
        for key in wanted - held.keys():
            held[key] = held.pop(spare.pop()) if spare else self._ledger.take_page(kind)
        for key in held.keys() - wanted:
            self._ledger.give_back(kind, held.pop(key))


def pages_needed(inventory: Inventory, position: int, first: int = 0) -> Iterator[PageKey]:
    """The pages needed to resume at a position, the last first: the disk most often lacks those.

    Those of full attention begin at the index `first`.
    """
    keys = (range(first, page_count(position)), *map(sorted, _needed_at(inventory, [position])))
    return (PageKey(kind, key) for kind in reversed(PageKind) for key in reversed(keys[kind]))


def shared_length(ours: list[int], theirs: list[int]) -> int:
    low, high = 0, min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
    return low


def _needed_at(inventory: Inventory, positions: Collection[int]) -> tuple[set[int], set[int]]:
    """The keys of the window pages and the recurrent pages needed to resume at these positions."""
    windows = (window_pages(position, inventory.window) for position in positions)
    window = set().union(*windows) if inventory.window else set()
    return window, set(positions) - {0} if inventory.page_bytes[PageKind.RECURRENT] else set()
