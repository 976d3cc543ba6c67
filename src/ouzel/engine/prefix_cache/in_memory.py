"""The conversations whose state is in memory, and which of them goes first."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from ouzel.engine.kv_cache import KvCache
from ouzel.engine.prefix_cache.on_disk import DiskCache
from ouzel.engine.prefix_cache.prefix import Prefix, page_end, page_start
from ouzel.memory import Ledger

_HALF_LIFE_REQUESTS = 8  # of what a conversation is worth
_ONE_OFF_CHANCE = 1 / 8


class _Entry(NamedTuple):
    prefix: Prefix
    request: int  # the number of the latest, when the conversation was left
    chance: float  # of a next turn, against that of others
    turn_tokens: int  # a request that shares so many is its next turn, and replaces it


class _Match(NamedTuple):
    parting: int  # the longest start that any state shares
    reach: int  # the furthest position from which one can go on
    kv: KvCache  # that one


def notable_tokens(is_batched: bool) -> int:
    """Of a shared start: enough to be worth a checkpoint of its own, and waiting for."""
    return 16 if is_batched else 256


class PrefixCache:
    """A state is running from `resume` until `keep`. A new one can start from either kind."""

    def __init__(self, ledger: Ledger, store: DiskCache | None = None) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._store = store
        self._running: dict[KvCache, Prefix] = {}
        self._kept: dict[KvCache, _Entry] = {}
        self._requests = 0
        self.capacity = 32  # conversations, with that of the newest request

    def __len__(self) -> int:
        return len(self._kept)

    def reach(self, prefix: Prefix) -> int:
        """How many of the tokens memory can spare the work of."""
        return self._nearest(prefix).reach

    def shared_length(self, running: KvCache, prefix: Prefix) -> int:
        """How many of the tokens it could spare the work of, once it has come so far."""
        return min(self._running[running].shared_with(prefix), len(prefix.tokens) - 1)

    def resume(self, prefix: Prefix, checkpoints: set[int]) -> KvCache:
        """The longest start of the tokens that we have. It must fit beside the running states."""
        parting, kv = self._begin(prefix, checkpoints)
        # Prompts that share a document part where no message ends. A third may follow.
        parting = page_start(parting)
        resumable = [p for p in checkpoints if p <= parting]
        # A raw prompt may replace the one that it resumed from, and then keeps that place for it.
        resumable.append(len(kv.tokens) if prefix.is_chat or parting != len(kv.tokens) else 0)
        if checkpoints and parting - max(resumable) >= notable_tokens(is_batched=False):
            kv.checkpoints.add(parting)

        for kept, entry in list(self._kept.items()):
            is_own = entry.prefix.scope == prefix.scope
            if is_own and entry.prefix.shared_with(prefix) >= entry.turn_tokens:
                self._drop(kept)
        self.shed(lambda: len(self._kept) < self.capacity)
        return self._detached(kv)

    def resume_batched(self, prefix: Prefix) -> KvCache:
        """The same, with checkpoints only where it parts from others. It inherits those."""
        _, reach, source = self._nearest(prefix)
        parting, kv = self._begin(prefix, {p for p in source.checkpoints if p <= reach})
        parting = max(parting, len(kv.tokens))
        if parting - max(kv.checkpoints, default=0) >= notable_tokens(is_batched=True):
            kv.checkpoints.add(parting)
        return self._detached(kv)

    def save(self, kv: KvCache, positions: Iterable[int] = ()) -> None:
        """Let a later process resume from a running state's checkpoints, and these positions."""
        if self._store:
            remembered = sorted(filter(kv.remembers, {*kv.checkpoints, *positions}))
            self._store.save(kv, self._running[kv], remembered)

    def add_end(self, kv: KvCache, position: int) -> None:
        """Let a request that shares a running state's tokens up to there match them exactly."""
        prefix = self._running[kv]
        self._running[kv] = prefix._replace(ends=prefix.ends | {position})

    def keep(self, kv: KvCache, *, is_one_off: bool, is_over: bool) -> None:
        """An aside is unlikely to have a next turn. A request that is not over will resume."""
        prefix = self._running.pop(kv)
        kv.keep_checkpoints(kv.checkpoints)
        if kv.tokens:
            chance = _ONE_OFF_CHANCE if is_one_off or prefix.is_batched else 1
            turn_tokens = _turn_tokens(kv, prefix, is_over)
            prefix = prefix._replace(tokens=prefix.tokens[: page_end(len(kv.tokens))])
            self._kept[kv] = _Entry(prefix, self._requests, chance, turn_tokens)

    def drop_batched(self) -> None:
        """Once their successors have begun. The last stays, for those that are still to come."""
        for kv in [kv for kv, e in self._kept.items() if e.prefix.is_batched][:-1]:
            self._drop(kv)

    def shed(self, is_enough: Callable[[], bool], precious_tokens: float = math.inf) -> None:
        """Take from the conversation that is worth least: first its checkpoints, then all of it.

        Checkpoints stay if they are worth `precious_tokens`, and so does the last conversation.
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
        if is_enough():  # or each request of a batch would ask once for every other
            return
        for kv in self._running:
            while not is_enough() and kv.thin():
                pass
        for kv in self._running:
            if not is_enough():
                kv.keep_checkpoints(())

    def _begin(self, prefix: Prefix, checkpoints: set[int]) -> tuple[int, KvCache]:
        """With the longest start that any state in memory shares."""
        self._requests += 1
        match = self._nearest(prefix)
        kv = self._restore(self._store, prefix, checkpoints) if self._store else None
        if kv is None:
            _, reach, source = self._nearest(prefix) if self._store else match  # it may be shed
            kv = source.fork(reach, checkpoints)
        self._running[kv] = prefix
        return match.parting, kv

    def _detached(self, kv: KvCache) -> KvCache:
        self.make_room(partial(self._ledger.can_hold, self._needs.pages_bytes(1, 1, 0)))
        kv.detach()
        return kv

    def _nearest(self, prefix: Prefix) -> _Match:
        tokens, last = prefix.tokens, len(prefix.tokens) - 1  # the last row gives logits
        parting, reach, nearest = 0, 0, KvCache(self._ledger)
        kept = ((kv, entry.prefix) for kv, entry in self._kept.items())
        for kv, own in (*kept, *self._running.items()):
            if last > reach and kv.tokens[: reach + 1] == tokens[: reach + 1]:
                shared = min(own.shared_with(prefix), len(kv.tokens), last)
                parting = max(parting, shared)
                if (further := kv.reach(shared)) > reach:
                    reach, nearest = further, kv
        return _Match(parting, reach, nearest)

    def _restore(self, store: DiskCache, prefix: Prefix, checkpoints: set[int]) -> KvCache | None:
        """From the store, unless memory has nearly as much."""
        store.refresh(prefix, checkpoints)  # even those that memory has dropped
        for cut in store.cuts(prefix, after=self.reach(prefix) * 33 // 32):
            self.make_room(partial(self._ledger.can_hold, self._needs.kv_bytes(cut.position)))
            kv = KvCache(self._ledger)
            with ExitStack() as unless_loaded:
                unless_loaded.callback(kv.free)
                kv.assume(prefix.tokens[: cut.position], checkpoints)
                if store.load(kv, prefix, cut):
                    unless_loaded.pop_all()
                    return kv
        return None

    def _worth(self, kv: KvCache) -> float:
        """The tokens that would have to be processed again, less as the chance of that fades."""
        age = self._requests - self._kept[kv].request
        return (kv.own_tokens + 1) * math.exp2(-age / _HALF_LIFE_REQUESTS)

    def _drop(self, kv: KvCache) -> None:
        del self._kept[kv]
        kv.free()


def _turn_tokens(kv: KvCache, prefix: Prefix, is_over: bool) -> int:
    """The end of its prompt, or as far as it came. That is a page's end if no message ends there.

    Otherwise one could plant guesses, and see which of them another's request has replaced.
    """
    end = len(kv.tokens)
    if is_over and kv.checkpoints:
        end = min(end, max(kv.checkpoints))
    return end if prefix.is_chat and end in prefix.ends else page_start(end)
