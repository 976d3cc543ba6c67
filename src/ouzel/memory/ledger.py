"""The one place that moves memory between pools, so that their sum never passes the budget."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol

from ouzel.memory.inventory import PageKind
from ouzel.memory.plan import PAGE_LIST_BYTES, Layout, Plan, Spending, StepSize
from ouzel.memory.process import release_free_memory

_NO_STEP = StepSize(0, 0, 0)


class Pools(Protocol):
    """A back end's memory. It frees at once, and touches new memory only when a step runs."""

    def arrange(self, layout: Layout) -> None: ...
    def commit_page(self, kind: PageKind, page: int) -> None: ...
    def decommit_page(self, kind: PageKind, page: int) -> None: ...
    def copy_page(self, kind: PageKind, source: int, target: int) -> None: ...

    def page_memory(self, kind: PageKind, page: int) -> memoryview:
        """A page's bytes. On a GPU they are a copy, which lasts until the next call."""

    def page_changed(self, kind: PageKind, page: int) -> None:
        """Store what the caller has written to the result of `page_memory`."""


class Guest(Protocol):
    """Weights that are seldom used, such as a vision tower's. They stay only in unwanted memory."""

    def close(self) -> None: ...
    def disown(self) -> None: ...


class Ledger:
    """Counts the pages and the heap in use, and gives the rest of the budget to the pools."""

    def __init__(self, plan: Plan, pools: Pools) -> None:
        self.plan = plan
        self.pools = pools  # a new page may be written only after `settle` or `arrange`
        self._layouts = lru_cache(8)(plan.layout)  # decoding asks for the same few again and again
        self._layout: Layout | None = None
        self._free_pages: dict[PageKind, list[int]] = {kind: [] for kind in PageKind}
        self._sharers: dict[PageKind, Counter[int]] = {kind: Counter() for kind in PageKind}
        self.pages = dict.fromkeys(PageKind, 0)  # how many are in use
        self.heap_bytes = 0  # what sequences keep outside their pages
        self.spending = Spending(plan.needs.fixed_bytes, 0, 0, 0, 0)  # as last arranged
        self.gpu_spending: Spending | None = None
        self.guest: Guest | None = None
        self._guest_bytes = self._borrowed_bytes = 0

    @property
    def kv_bytes(self) -> int:
        return self.plan.needs.pages_bytes(*self.pages.values()) + self.heap_bytes

    def take_page(self, kind: PageKind) -> int:
        """Allocate a page. The next `arrange` shrinks the other pools to make room for it."""
        free = self._free_pages[kind]
        if not free:
            free.append(self.pages[kind])
        self.pools.commit_page(kind, free[-1])
        self.pages[kind] += 1
        return free.pop()

    def share_page(self, kind: PageKind, page: int) -> int:
        """Add a holder to a page. It is freed once every holder has called `give_back`."""
        self._sharers[kind][page] += 1
        self.heap_bytes += _holder_bytes(kind)
        return page

    def is_shared(self, kind: PageKind, page: int) -> bool:
        return self._sharers[kind][page] > 0

    def give_back(self, kind: PageKind, page: int) -> None:
        if self.is_shared(kind, page):
            self._sharers[kind][page] -= 1
            self.heap_bytes -= _holder_bytes(kind)
        else:
            self.pools.decommit_page(kind, page)
            self._free_pages[kind].append(page)
            self.pages[kind] -= 1

    def layout(self, step: StepSize, more_bytes: int = 0, borrowed_bytes: int = 0) -> Layout | None:
        """A step's layout, with `more_bytes` of new pages and `borrowed_bytes` more of heap."""
        page_bytes = self.kv_bytes - self.heap_bytes + more_bytes
        return self._layouts(step, page_bytes, self.heap_bytes + borrowed_bytes)

    def settle(self) -> None:
        """Size the pools for the pages that are now in use, between steps."""
        self.arrange(_NO_STEP)

    def arrange(self, step: StepSize, borrowed_bytes: int = 0) -> Layout:
        """Size the pools for a step that fits."""
        layout = self.layout(step, borrowed_bytes=borrowed_bytes)
        assert layout is not None
        self._borrowed_bytes = borrowed_bytes
        if self.guest and not self._leaves(step, self._guest_bytes):
            self.evict_guest()
        if layout != self._layout:
            self._layout = None  # unknown, if this is interrupted
            self.pools.arrange(layout)
            self._layout = layout
        page_bytes = self.kv_bytes - self.heap_bytes
        self.spending = self.plan.spending(layout, page_bytes, self.heap_bytes)
        self.spending = self.spending._replace(trunk=self.spending.trunk + self._guest_bytes)
        self.gpu_spending = self.plan.gpu_spending(layout, page_bytes)
        return layout

    def host(self, guest: Guest, nbytes: int) -> bool:
        """Take a guest if there is room beside what is now lent. It is closed once there is not."""
        self.evict_guest()
        if self._leaves(_NO_STEP, nbytes):
            self.guest, self._guest_bytes = guest, nbytes
        return self.guest is guest

    def evict_guest(self) -> None:
        guest, self.guest, self._guest_bytes = self.guest, None, 0
        if guest:
            guest.close()

    def can_lend(self, nbytes: int) -> bool:
        return self.layout(_NO_STEP, borrowed_bytes=nbytes) is not None

    def can_hold(self, page_bytes: int) -> bool:
        return self.layout(_NO_STEP, page_bytes) is not None

    @contextmanager
    def lend(self, nbytes: int) -> Iterator[None]:
        """Make room between steps for work on the heap, such as tokenizing a long text."""
        self.arrange(_NO_STEP, nbytes)
        try:
            yield
        finally:
            release_free_memory()

    def _leaves(self, step: StepSize, nbytes: int) -> bool:
        """Whether so much is left when all of the model's own weights are in memory."""
        return self.plan.holds_everything(self.layout(step, 0, self._borrowed_bytes + nbytes))


def _holder_bytes(kind: PageKind) -> int:
    """Heap bytes that sharing a page costs, since each holder has its own list of tokens."""
    return PAGE_LIST_BYTES if kind == PageKind.FULL else 0
