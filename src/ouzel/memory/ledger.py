"""The one place that moves memory between pools, so that their sum never passes the budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ouzel.memory.plan import Layout, Plan, StepSize
from ouzel.memory.process import release_free_memory

_NO_STEP = StepSize(0, 0, 0)


class Pools(Protocol):
    """A back end's memory. It frees at once, and touches new memory only when a step runs."""

    def arrange(self, layout: Layout) -> None: ...
    def commit_page(self, page: int) -> None: ...
    def decommit_page(self, page: int) -> None: ...


class Ledger:
    def __init__(self, plan: Plan, pools: Pools) -> None:
        self.plan = plan
        self._pools = pools
        self._layout: Layout | None = None
        self._free_pages: list[int] = []
        self._next_page = 0

    @property
    def pages(self) -> int:
        """How many pages of state are in use."""
        return self._next_page - len(self._free_pages)

    def take_page(self) -> int:
        """The next `arrange` pays for it."""
        assert self.pages < self.plan.most_pages, "the scheduler admits only what can finish"
        if not self._free_pages:
            self._free_pages.append(self._next_page)
            self._next_page += 1
        self._pools.commit_page(self._free_pages[-1])
        return self._free_pages.pop()

    def give_back(self, page: int) -> None:
        self._pools.decommit_page(page)
        self._free_pages.append(page)

    def arrange(self, step: StepSize, borrowed_bytes: int = 0) -> Layout:
        """Size the pools for a step that fits."""
        layout = self.plan.layout(step, self.pages, borrowed_bytes)
        assert layout is not None
        if layout != self._layout:
            self._layout = None  # unknown, if this is interrupted
            self._pools.arrange(layout)
            self._layout = layout
        return layout

    def can_lend(self, nbytes: int) -> bool:
        return self.plan.layout(_NO_STEP, self.pages, nbytes) is not None

    @contextmanager
    def lend(self, nbytes: int) -> Iterator[None]:
        """Make room between steps for work on the heap, such as tokenizing a long text."""
        self.arrange(_NO_STEP, nbytes)
        try:
            yield
        finally:
            release_free_memory()
