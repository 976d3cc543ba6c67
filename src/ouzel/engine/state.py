"""What a sequence has computed so far, in pages that cost memory only once they are needed."""

from collections.abc import Sequence

from ouzel.backends import NO_PAGE, Span
from ouzel.memory import Ledger, PageKind, page_count, window_pages


class State:
    """A step writes only past the committed tokens, so one that fails changes nothing.

    Windows and recurrent layers forget, so they cannot go back to any position. They can go back
    to the bookmark, whose pages are kept when the rows pass it, even in the middle of a step.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._pages: list[int] = []
        self._window: dict[int, int] = {}  # by index
        self._recurrent: dict[int, int] = {}  # by position
        self._bookmark = 0
        self.tokens: list[int] = []

    @property
    def nbytes(self) -> int:
        return self._needs.pages_bytes(len(self._pages), len(self._window), len(self._recurrent))

    def missing_bytes(self, rows: int) -> int:
        """How much `span` would add, or give back."""
        end = len(self.tokens) + rows
        window, recurrent = self._wanted(end)
        return self._needs.pages_bytes(page_count(end), len(window), len(recurrent)) - self.nbytes

    def span(self, tokens: Sequence[int], outputs: int) -> Span:
        """Make room for the next tokens."""
        position, end = len(self.tokens), len(self.tokens) + len(tokens)
        self._hold(end)
        indices = range(len(self._pages) if self._needs.inventory.window else 0)
        window = [self._window.get(index, NO_PAGE) for index in indices]
        recurrent = sorted(item for item in self._recurrent.items() if item[0] >= position)
        if recurrent and position == 0:
            recurrent.insert(0, (0, NO_PAGE))
        return Span(tokens, position, outputs, self._pages, window, recurrent)

    def commit(self, span: Span) -> None:
        """The recurrent page that the step read stays, for the next one to write."""
        self.tokens.extend(span.tokens)
        self._exchange(PageKind.WINDOW, self._window, self._wanted(len(self.tokens))[0])

    def keep_prefix_of(self, tokens: Sequence[int]) -> None:
        """Go back to the first token that differs, or further if that has been forgotten."""
        pairs = enumerate(zip(self.tokens, tokens, strict=False))
        shared = min(len(self.tokens), len(tokens))
        shared = next((index for index, (ours, theirs) in pairs if ours != theirs), shared)
        position = next(p for p in (shared, min(self._bookmark, shared), 0) if self._remembers(p))
        del self.tokens[position:]
        self.drop_bookmark()

    def set_bookmark(self, position: int) -> None:
        """There, or here if the rows have passed it."""
        self._bookmark = max(position, len(self.tokens))

    def drop_bookmark(self) -> None:
        self._bookmark = 0
        self._hold(len(self.tokens))

    def free(self) -> None:
        self.keep_prefix_of([])

    def _remembers(self, position: int) -> bool:
        window, recurrent = self._needed_at(position)
        return window <= self._window.keys() and recurrent <= self._recurrent.keys()

    def _needed_at(self, *positions: int) -> tuple[set[int], set[int]]:
        """The keys of the window pages and the recurrent ones from which rows can go on."""
        inventory = self._needs.inventory
        window = {index for p in positions for index in window_pages(p, inventory.window)}
        return window, set(positions) - {0} if inventory.page_bytes[PageKind.RECURRENT] else set()

    def _wanted(self, end: int) -> tuple[set[int], set[int]]:
        """For a step up to `end`."""
        return self._needed_at(len(self.tokens), end, min(self._bookmark, end))

    def _hold(self, end: int) -> None:
        while len(self._pages) > page_count(end):
            self._ledger.give_back(PageKind.FULL, self._pages.pop())
        while len(self._pages) < page_count(end):
            self._pages.append(self._ledger.take_page(PageKind.FULL))
        window, recurrent = self._wanted(end)
        self._exchange(PageKind.WINDOW, self._window, window)
        self._exchange(PageKind.RECURRENT, self._recurrent, recurrent)

    def _exchange(self, kind: PageKind, held: dict[int, int], wanted: set[int]) -> None:
        """Reuse a page where that can be done, as the system has to clear a new one."""
        spare = list(held.keys() - wanted)
        for key in wanted - held.keys():
            held[key] = held.pop(spare.pop()) if spare else self._ledger.take_page(kind)
        for key in spare:
            self._ledger.give_back(kind, held.pop(key))
