"""How much of one request's prefix another may reuse, without learning it token by token."""

from typing import NamedTuple

from ouzel.engine.kv_cache import shared_length
from ouzel.memory import PAGE_POSITIONS, page_count


class Prefix(NamedTuple):
    """The tokens of a request, as the prefix cache matches them against those of others.

    `cached_tokens` and the time to the first token both show how far a match went. So that it
    cannot confirm guesses, a match counts only in whole pages, or up to one of the cached `ends`.
    """

    tokens: list[int]
    ends: frozenset[int]  # of its messages, its prompt and its answer
    scope: str
    is_chat: bool
    is_batched: bool  # all such requests are one caller's, so they match at any token
    most_cached: int  # the rows from here on give logits, so they have to run

    def shared_with(self, newcomer: "Prefix") -> int:
        """How many of these tokens the newcomer may reuse."""
        if newcomer.scope != self.scope:
            return 0
        shared = shared_length(self.tokens, newcomer.tokens)
        if self.is_batched and newcomer.is_batched:
            return shared
        return max([page_start(shared), *(end for end in self.ends if end <= shared)])

    def needed_for(self, position: int) -> int:
        """How many tokens another request must share in order to resume at this position."""
        if self.is_batched:
            return position
        return min([page_end(position), *(end for end in self.ends if end >= position)])


def page_start(position: int) -> int:
    return position - position % PAGE_POSITIONS


def page_end(position: int) -> int:
    return page_count(position) * PAGE_POSITIONS
