"""What a sequence has computed so far, in pages that cost memory only once they are needed."""

from collections.abc import Sequence

from ouzel.backends import Span
from ouzel.memory import Ledger, page_count


class State:
    """A step writes only past the committed tokens, so one that fails changes nothing."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.tokens: list[int] = []
        self.pages: list[int] = []

    def missing_pages(self, rows: int) -> int:
        return max(0, page_count(len(self.tokens) + rows) - len(self.pages))

    def span(self, tokens: Sequence[int], outputs: int) -> Span:
        """Make room for the next tokens."""
        for _ in range(self.missing_pages(len(tokens))):
            self.pages.append(self._ledger.take_page())
        return Span(tokens, len(self.tokens), outputs, self.pages)

    def commit(self, span: Span) -> None:
        self.tokens.extend(span.tokens)

    def keep_prefix_of(self, tokens: Sequence[int]) -> None:
        """Forget everything from the first token that differs."""
        pairs = enumerate(zip(self.tokens, tokens, strict=False))
        shared = next((index for index, (ours, theirs) in pairs if ours != theirs), len(tokens))
        del self.tokens[shared:]
        while len(self.pages) > page_count(len(self.tokens)):
            self._ledger.give_back(self.pages.pop())

    def free(self) -> None:
        self.keep_prefix_of([])
