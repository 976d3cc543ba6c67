"""What a sequence has computed so far, in pages that cost memory only once they are needed."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ouzel.backends import NO_PAGE, Span
from ouzel.memory import PAGE_POSITIONS, Inventory, Ledger, PageKind, page_count, window_pages


class Place(NamedTuple):
    """Where a page belongs in a sequence."""

    kind: PageKind
    key: int  # the page's index, or the position of a recurrent one


class KvCache:
    """A step writes only past the committed tokens, so one that fails changes nothing.

    Windows and recurrent layers forget, so they cannot go back to any position. They can go back
    to a checkpoint, whose pages are kept when the rows pass it, even in the middle of a step.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._pages: list[int] = []
        self._window: dict[int, int] = {}  # by index
        self._recurrent: dict[int, int] = {}  # by position
        self.checkpoints: set[int] = set()
        self.tokens: list[int] = []

    @property
    def own_tokens(self) -> int:
        """About how many no other state shares. Those come last, as sharing starts at 0."""
        is_shared = self._ledger.is_shared
        shared = bisect_left(self._pages, True, key=lambda p: not is_shared(PageKind.FULL, p))
        return max(0, len(self.tokens) - shared * PAGE_POSITIONS)

    def page(self, place: Place) -> memoryview:
        """It lasts until the next is asked for. After writing to it, call `page_changed`."""
        return self._ledger.pools.page_memory(place.kind, self._table(place.kind)[place.key])

    def page_changed(self, place: Place) -> None:
        self._ledger.pools.page_changed(place.kind, self._table(place.kind)[place.key])

    def missing_bytes(self, rows: int, drafts: int = 0) -> int:
        """How much `span` would add, or give back."""
        end = len(self.tokens) + rows
        counts = [page_count(end) - len(self._pages)]
        for kind, held, wanted in self._forgetful(end, drafts):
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
        """All its rows, or the first few. The other recurrent pages stay, for the next step."""
        self.tokens.extend(span.tokens[:rows])
        self._exchange(*self._forgetful(len(self.tokens))[0])

    def remembers(self, position: int) -> bool:
        """Whether rows could go on from there."""
        window, recurrent = _needed_at(self._needs.inventory, [position])
        has_pages = window <= self._window.keys() and recurrent <= self._recurrent.keys()
        return has_pages and position <= len(self.tokens)

    def reach(self, shared: int) -> int:
        """The furthest position from which rows could go on, within so many shared tokens."""
        shared = min(shared, len(self.tokens))
        return max(p for p in (shared, *self.checkpoints, 0) if p <= shared and self.remembers(p))

    def fork(self, position: int, checkpoints: Iterable[int]) -> "KvCache":
        """A state that goes on from a position that this one remembers. `detach` it first."""
        fork, share = KvCache(self._ledger), self._ledger.share_page
        fork.tokens = self.tokens[:position]
        fork.checkpoints = {p for p in checkpoints if p > position or self.remembers(p)}
        fork._pages = [share(PageKind.FULL, page) for page in self._pages[: page_count(position)]]
        for kind, held, wanted in fork._forgetful(position):
            held.update({key: share(kind, self._table(kind)[key]) for key in wanted})
        return fork

    def detach(self) -> None:
        """Copy the shared pages that the next row would write. The budget must have room."""
        index, filled = divmod(len(self.tokens), PAGE_POSITIONS)
        for kind in [PageKind.FULL, *([PageKind.WINDOW] if self._window else [])] if filled else []:
            table = self._table(kind)
            if self._ledger.is_shared(kind, shared := table[index]):
                copy = self._ledger.take_page(kind)
                self._ledger.settle()
                self._ledger.pools.copy_page(kind, shared, copy)
                table[index] = copy
                self._ledger.give_back(kind, shared)

    def assume(self, tokens: list[int], checkpoints: Iterable[int]) -> None:
        """Take blank pages for these tokens, which the caller fills. The budget must have room."""
        self.tokens = tokens
        self.keep_checkpoints(p for p in checkpoints if p >= len(tokens))
        self._ledger.settle()

    def keep_checkpoints(self, positions: Iterable[int]) -> None:
        """Give back every page that neither these nor the next row need."""
        self.checkpoints = set(positions)
        self._hold(len(self.tokens))

    def thin(self, precious_tokens: float = math.inf) -> bool:
        """Drop the checkpoint that saves least over the one before it, unless it saves so much.

        The last always stays. Of four, the third goes first: it serves only an edit.
        """
        marks = sorted(self.checkpoints)
        savings = {mark: mark - before for before, mark in pairwise([0, *marks[:-1]])}
        if len(marks) > 3:
            savings[marks[-2]] = 0
        if min(savings.values(), default=math.inf) >= precious_tokens:
            return False
        self.keep_checkpoints(self.checkpoints - {min(savings, key=savings.__getitem__)})
        return True

    def free(self) -> None:
        self.tokens = []
        self.keep_checkpoints(())

    def _table(self, kind: PageKind) -> list[int] | dict[int, int]:
        return (self._pages, self._window, self._recurrent)[kind]

    def _forgetful(
        self, end: int, drafts: int = 0
    ) -> list[tuple[PageKind, dict[int, int], set[int]]]:
        """For windows and recurrent state: what is held, and what a step up to `end` wants."""
        positions = [len(self.tokens), *range(end - drafts, end + 1)]
        positions += [p for p in self.checkpoints if p < end]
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
        for change in self._forgetful(end, drafts):
            self._exchange(*change)

    def _spare(self, kind: PageKind, held: dict[int, int], wanted: set[int]) -> list[int]:
        return [key for key in held.keys() - wanted if not self._ledger.is_shared(kind, held[key])]

    def _exchange(self, kind: PageKind, held: dict[int, int], wanted: set[int]) -> None:
        """Reuse a page where that can be done, as the system has to clear a new one."""
        spare = self._spare(kind, held, wanted)
        for key in wanted - held.keys():
            held[key] = held.pop(spare.pop()) if spare else self._ledger.take_page(kind)
        for key in held.keys() - wanted:
            self._ledger.give_back(kind, held.pop(key))


def places_needed(inventory: Inventory, position: int) -> Iterator[Place]:
    """The pages from which rows can go on, the last first: a store is likeliest to lack those."""
    keys = (range(page_count(position)), *map(sorted, _needed_at(inventory, [position])))
    return (Place(kind, key) for kind in reversed(PageKind) for key in reversed(keys[kind]))


def shared_length(ours: list[int], theirs: list[int]) -> int:
    low, high = 0, min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
    return low


def _needed_at(inventory: Inventory, positions: Collection[int]) -> tuple[set[int], set[int]]:
    """The keys of the window pages and the recurrent ones from which rows can go on."""
    window = {index for p in positions for index in window_pages(p, inventory.window)}
    return window, set(positions) - {0} if inventory.page_bytes[PageKind.RECURRENT] else set()
