"""The one place that moves memory between pools, so that their sum never passes the budget."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple, Protocol

from ouzel.memory.inventory import PageKind
from ouzel.memory.plan import PAGE_LIST_BYTES, Layout, Plan, Spending, StepSize
from ouzel.memory.process import release_free_memory


class _Bytes(NamedTuple):
    ram: int
    gpu: int


_NO_STEP, _NO_BYTES = StepSize(0, 0, 0), _Bytes(0, 0)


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
        self._guest_bytes = self._lent = _NO_BYTES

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

    def layout(
        self, step: StepSize, more_bytes: int = 0, borrowed_bytes: int = 0, gpu_bytes: int = 0
    ) -> Layout | None:
        """A step's layout, with new pages, more of the heap, and memory borrowed on the GPU."""
        page_bytes = self.kv_bytes - self.heap_bytes + more_bytes
        return self._layouts(step, page_bytes, self.heap_bytes + borrowed_bytes, gpu_bytes)

    def settle(self) -> None:
        """Size the pools for the pages that are now in use, between steps."""
        self.arrange(_NO_STEP)

    def arrange(self, step: StepSize, borrowed_bytes: int = 0, gpu_bytes: int = 0) -> Layout:
        """Size the pools for a step that fits."""
        layout = self.layout(step, 0, borrowed_bytes, gpu_bytes)
        assert layout is not None
        self._lent = _Bytes(borrowed_bytes, gpu_bytes)
        if self.guest and (shared := self._beside_guest(step, layout)):
            layout = shared
        else:
            self.evict_guest()
        if layout != self._layout:
            self._layout = None  # unknown, if this is interrupted
            self.pools.arrange(layout)
            self._layout = layout
        page_bytes, (ram, gpu) = self.kv_bytes - self.heap_bytes, self._guest_bytes
        spending = self.plan.spending(layout, page_bytes, self.heap_bytes)
        self.spending = spending._replace(trunk=spending.trunk + ram)
        on_gpu = self.plan.gpu_spending(layout, page_bytes)
        self.gpu_spending = on_gpu._replace(trunk=on_gpu.trunk + gpu) if on_gpu and gpu else on_gpu
        return layout

    def host(self, guest: Guest, nbytes: int, gpu_bytes: int = 0) -> bool:
        """Take a guest if there is room beside what is now lent. It is closed once there is not."""
        self.evict_guest()
        self._guest_bytes, layout = _Bytes(nbytes, gpu_bytes), self.layout(_NO_STEP, 0, *self._lent)
        if layout and self._beside_guest(_NO_STEP, layout):
            self.guest = guest
        self.arrange(_NO_STEP, *self._lent)
        return self.guest is guest

    def evict_guest(self) -> None:
        guest, self.guest, self._guest_bytes = self.guest, None, _NO_BYTES
        if guest:
            guest.close()

    def can_lend(self, nbytes: int) -> bool:
        return self.layout(_NO_STEP, borrowed_bytes=nbytes) is not None

    def can_hold(self, page_bytes: int) -> bool:
        return self.layout(_NO_STEP, page_bytes) is not None

    @contextmanager
    def lend(self, nbytes: int, gpu_bytes: int = 0) -> Iterator[None]:
        """Make room between steps for work on the heap, such as tokenizing a long text."""
        self.arrange(_NO_STEP, nbytes, gpu_bytes)
        try:
            yield
        finally:
            release_free_memory()

    def _beside_guest(self, step: StepSize, alone: Layout) -> Layout | None:
        """The layout with the guest, if all weights stay in memory, and none leaves the GPU."""
        lent, guest = self._lent, self._guest_bytes
        layout = self.layout(step, 0, lent.ram + guest.ram, lent.gpu + guest.gpu)
        if layout and (layout.resident_tiles, layout.slots) == (alone.resident_tiles, alone.slots):
            return layout if self.plan.holds_everything(layout) else None
        return None


def _holder_bytes(kind: PageKind) -> int:
    """Heap bytes that sharing a page costs, since each holder has its own list of tokens."""
    return PAGE_LIST_BYTES if kind == PageKind.FULL else 0
