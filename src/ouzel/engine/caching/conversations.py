"""The conversations whose state is in memory, and which of them goes first."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from ouzel.engine.caching.store import PromptStore
from ouzel.engine.state import State, shared_length
from ouzel.memory import Ledger

_HALF_LIFE_REQUESTS = 8  # of what a conversation is worth
_ASIDE_CHANCE = 1 / 8


class _Entry(NamedTuple):
    request: int  # the number of the latest, when the conversation was left
    chance: float  # of a next turn, against that of others
    is_batched: bool


def notable_tokens(is_batched: bool) -> int:
    """Of a shared start: enough to be worth a bookmark of its own, and waiting for."""
    return 16 if is_batched else 256


class PromptCache:
    """A state is running from `resume` until `keep`. A new one can start from either kind."""

    def __init__(self, ledger: Ledger, store: PromptStore | None = None) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._store = store
        self._running: list[State] = []
        self._kept: dict[State, _Entry] = {}
        self._requests = 0
        self.capacity = 32  # conversations, with that of the newest request

    def __len__(self) -> int:
        return len(self._kept)

    def reach(self, tokens: list[int]) -> int:
        """How many of the tokens memory can spare the work of."""
        return self._nearest(tokens)[1].reach(tokens)

    def resume(self, tokens: list[int], bookmarks: set[int]) -> State:
        """The longest start of `tokens` that we have. It must fit beside the running states."""
        parting, state = self._begin(tokens, bookmarks)
        # Prompts that share a document part where no message ends. A third may follow.
        resumable = [len(state.tokens), *(p for p in bookmarks if p <= parting)]
        if bookmarks and parting - max(resumable) >= notable_tokens(is_batched=False):
            state.bookmarks.add(parting)

        for kept in [kept for kept in self._kept if _is_earlier_turn(kept, tokens)]:
            self._drop(kept)
        self.shed(lambda: len(self._kept) < self.capacity)
        return self._detached(state)

    def resume_batched(self, tokens: list[int]) -> State:
        """The same, with bookmarks only where it parts from others. It inherits those."""
        source = self._nearest(tokens)[1]
        reach = source.reach(tokens)
        parting, state = self._begin(tokens, {p for p in source.bookmarks if p <= reach})
        parting = max(parting, len(state.tokens))
        if parting - max(state.bookmarks, default=0) >= notable_tokens(is_batched=True):
            state.bookmarks.add(parting)
        return self._detached(state)

    def save(self, state: State, positions: Iterable[int] = ()) -> None:
        """Let a later process go on from the bookmarks, and from these positions."""
        if self._store:
            self._store.save(state, sorted(filter(state.remembers, {*state.bookmarks, *positions})))

    def keep(self, state: State, is_aside: bool, is_batched: bool = False) -> None:
        """An aside is unlikely to have a next turn."""
        self._running.remove(state)
        state.keep_bookmarks(state.bookmarks)
        if state.tokens:
            chance = _ASIDE_CHANCE if is_aside or is_batched else 1
            self._kept[state] = _Entry(self._requests, chance, is_batched)

    def drop_batched(self) -> None:
        """Once their successors have begun. The last stays, for those that are still to come."""
        for state in [state for state, entry in self._kept.items() if entry.is_batched][:-1]:
            self._drop(state)

    def shed(self, is_enough: Callable[[], bool], precious_tokens: float = math.inf) -> None:
        """Take from the conversation that is worth least: first its bookmarks, then all of it.

        Bookmarks stay if they are worth `precious_tokens`, and so does the last conversation.
        """
        while self._kept and not is_enough():
            victim = min(self._kept, key=lambda kept: self._worth(kept) * self._kept[kept].chance)
            if not victim.thin(precious_tokens):
                if len(self._kept) == 1 and self._worth(victim) >= precious_tokens:
                    return
                self._drop(victim)

    def make_room(self, is_enough: Callable[[], bool]) -> None:
        """Give up whatever the running states can finish without."""
        self.shed(is_enough)
        for state in self._running:
            while not is_enough() and state.thin():
                pass
        for state in self._running:
            if not is_enough():
                state.keep_bookmarks(())

    def _begin(self, tokens: list[int], bookmarks: set[int]) -> tuple[int, State]:
        """With the longest start that any state in memory shares."""
        self._requests += 1
        parting, source = self._nearest(tokens)
        state = self._restore(self._store, tokens, bookmarks) if self._store else None
        if state is None:
            source = self._nearest(tokens)[1] if self._store else source  # which may have shed it
            state = source.fork(source.reach(tokens), bookmarks)
        self._running.append(state)
        return parting, state

    def _detached(self, state: State) -> State:
        self.make_room(partial(self._ledger.can_hold, self._needs.pages_bytes(1, 1, 0)))
        state.detach()
        return state

    def _nearest(self, tokens: list[int]) -> tuple[int, State]:
        """The longest start that any state shares, and the state that can go on furthest."""
        parting, reach, nearest = 0, 0, State(self._ledger)
        for state in (*self._kept, *self._running):
            if len(tokens) > reach and state.tokens[: reach + 1] == tokens[: reach + 1]:
                parting = max(parting, shared_length(state.tokens, tokens))
                if (own := state.reach(tokens)) > reach:
                    reach, nearest = own, state
        return parting, nearest

    def _restore(self, store: PromptStore, tokens: list[int], bookmarks: set[int]) -> State | None:
        """From the store, unless memory has nearly as much."""
        store.refresh(tokens, bookmarks)  # even those that memory has dropped
        for position in store.positions(tokens, after=self.reach(tokens) * 33 // 32):
            self.make_room(partial(self._ledger.can_hold, self._needs.state_bytes(position)))
            state = State(self._ledger)
            with ExitStack() as unless_loaded:
                unless_loaded.callback(state.free)
                state.assume(tokens[:position], bookmarks)
                if store.load(state):
                    unless_loaded.pop_all()
                    return state
        return None

    def _worth(self, state: State) -> float:
        """The tokens that would have to be processed again, less as the chance of that fades."""
        age = self._requests - self._kept[state].request
        return (state.own_tokens + 1) * math.exp2(-age / _HALF_LIFE_REQUESTS)

    def _drop(self, state: State) -> None:
        del self._kept[state]
        state.free()


def _is_earlier_turn(state: State, tokens: list[int]) -> bool:
    """Whether the tokens go on from the end of its prompt, or from as far as it came."""
    end = min(len(state.tokens), max(state.bookmarks, default=len(tokens)))
    return state.reach(tokens) >= end
