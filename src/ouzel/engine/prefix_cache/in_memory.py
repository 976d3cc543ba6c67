"""The prefix cache in memory: the KV caches of earlier requests, and their eviction policy."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from ouzel.engine.kv_cache import KvCache, shared_length
from ouzel.engine.prefix_cache import periodic
from ouzel.engine.prefix_cache.on_disk import DiskCache
from ouzel.engine.prefix_cache.prefix import Prefix, page_end, page_start
from ouzel.memory import Ledger

_HALF_LIFE_REQUESTS = 8  # a conversation's worth halves with every so many requests
_ONE_OFF_CHANCE = 1 / 8  # so that requests for titles and tags are evicted before the chat is


class _Kept(NamedTuple):
    prefix: Prefix
    request: int  # how many requests had begun when this one ended
    chance: float  # of a next turn, relative to that of an ordinary chat
    turn_tokens: int  # a request that shares so many is its next turn, and replaces it


class _Match(NamedTuple):
    common: int  # the longest prefix that any KV cache shares
    cached: int  # the furthest position that one can resume at, which may be less
    kv: KvCache  # the one that can


def notable_tokens(is_batched: bool) -> int:
    """How long a shared prefix must be to get a checkpoint of its own, and to be waited for."""
    return 16 if is_batched else 256


class PrefixCache:
    """A KV cache is running from `resume` until `keep`. A request can fork either kind."""

    def __init__(self, ledger: Ledger, disk: DiskCache | None = None) -> None:
        self._ledger = ledger
        self._needs = ledger.plan.needs
        self._disk = disk
        self._running: dict[KvCache, Prefix] = {}
        self._kept: dict[KvCache, _Kept] = {}
        self._requests = 0
        self.capacity = 32  # conversations, the newest included. Each request scans them all

    def __len__(self) -> int:
        return len(self._kept)

    def cached_length(self, prefix: Prefix) -> int:
        """How many of a request's tokens need no prefill, thanks to the caches in memory."""
        return self._nearest(prefix).cached

    def shared_length(self, running: KvCache, prefix: Prefix) -> int:
        """How many of a request's tokens a running cache will have, once its prefill is done."""
        return min(self._running[running].shared_with(prefix), prefix.most_cached)

    def parting(self, prefix: Prefix) -> tuple[int, int] | None:
        """Where a request differs from the nearest cached one, and that one's length. For logs."""
        cached = [*(entry.prefix for entry in self._kept.values()), *self._running.values()]
        others = (other.tokens for other in cached if other.scope == prefix.scope)
        matches = ((shared_length(other, prefix.tokens), len(other)) for other in others)
        at, length = max(matches, default=(0, 0))
        return (at, length) if at < min(length, len(prefix.tokens)) else None

    def resume(self, prefix: Prefix, checkpoints: set[int]) -> KvCache:
        """A KV cache with the longest cached prefix. The request must fit beside those running."""
        common, kv = self._begin(prefix, checkpoints)
        inventory, cached = self._needs.inventory, len(kv.tokens)
        if checkpoints:
            kv.periodic |= periodic.positions(inventory, cached, len(prefix.tokens))
        # Prompts that share a document diverge within a message. Add a checkpoint for a third.
        common = page_start(common)
        resumable = [p for p in checkpoints if p <= common]
        # A raw prompt may replace the one that it resumed from, and then keeps its checkpoint.
        is_lasting = (prefix.is_chat or common != cached) and cached not in kv.periodic
        resumable.append(cached if is_lasting else 0)
        if checkpoints and common - max(resumable) >= notable_tokens(is_batched=False):
            kv.checkpoints.add(common)

        for kept, entry in list(self._kept.items()):
            is_own = entry.prefix.scope == prefix.scope
            if is_own and entry.prefix.shared_with(prefix) >= entry.turn_tokens:
                self._drop(kept)
        self.evict(lambda: len(self._kept) < self.capacity)
        kv = self._detached(kv)
        most_bytes = self._ledger.plan.periodic_bytes
        self.thin(lambda: periodic.nbytes(inventory, self._weights()) <= most_bytes)
        return kv

    def resume_batched(self, prefix: Prefix) -> KvCache:
        """`resume` for a batch, with checkpoints only where prompts diverge. It inherits them."""
        _, cached, source = self._nearest(prefix)
        common, kv = self._begin(prefix, {p for p in source.checkpoints if p <= cached})
        common = max(common, len(kv.tokens))
        if common - max(kv.checkpoints, default=0) >= notable_tokens(is_batched=True):
            kv.checkpoints.add(common)
        return self._detached(kv)

    def save(self, kv: KvCache, positions: Iterable[int] = ()) -> None:
        """Let a later process resume from a running cache's checkpoints, and these positions."""
        if self._disk:
            resumable = sorted(filter(kv.can_resume_at, {*kv.checkpoints, *positions}))
            resumable += sorted(filter(kv.can_resume_at, kv.periodic))  # if the folder has room
            self._disk.save(kv, self._running[kv], resumable)

    def add_end(self, kv: KvCache, position: int) -> None:
        """Let a request that shares a running cache's tokens up to there match them exactly."""
        prefix = self._running[kv]
        self._running[kv] = prefix._replace(ends=prefix.ends | {position})

    def keep(self, kv: KvCache, *, is_one_off: bool, is_over: bool) -> None:
        """Keep a stopped request's cache for its next turn, or for itself if it is not over."""
        prefix = self._running.pop(kv)
        kv.periodic = {p for p in kv.periodic if p <= len(kv.tokens)}
        kv.keep_checkpoints(kv.checkpoints)
        if kv.tokens:
            chance = _ONE_OFF_CHANCE if is_one_off or prefix.is_batched else 1
            turn_tokens = _turn_tokens(kv, prefix, is_over)
            prefix = prefix._replace(tokens=prefix.tokens[: page_end(len(kv.tokens))])
            self._kept[kv] = _Kept(prefix, self._requests, chance, turn_tokens)

    def drop_batched(self) -> None:
        """Drop the caches of a batch's ended requests. The last stays, for those still to come."""
        for kv in [kv for kv, e in self._kept.items() if e.prefix.is_batched][:-1]:
            self._drop(kv)

    def thin(self, is_enough: Callable[[], bool]) -> None:
        """Space the periodic checkpoints wider, most of all in the conversations that are old."""
        weights = self._weights()
        while weights and not is_enough() and periodic.drop_least_useful(weights):
            pass

    def evict(self, is_enough: Callable[[], bool], costly_tokens: float = math.inf) -> None:
        """Evict from the conversation that is worth least: first its checkpoints, then all of it.

        A checkpoint, or the last conversation, stays if it saves `costly_tokens` of prefill.
        """
        while self._kept and not is_enough():
            victim = min(self._kept, key=lambda kept: self._worth(kept) * self._kept[kept].chance)
            if periodic.drop_least_useful({victim: 1}):
                continue
            if not victim.drop_checkpoint(costly_tokens):
                if len(self._kept) == 1 and self._worth(victim) >= costly_tokens:
                    return
                self._drop(victim)

    def make_room(self, is_enough: Callable[[], bool]) -> None:
        """Give up whatever the running requests can finish without."""
        self.thin(is_enough)
        self.evict(is_enough)
        if is_enough():  # or each request of a batch would ask once for every other
            return
        for kv in self._running:
            while not is_enough() and kv.drop_checkpoint():
                pass
        for kv in self._running:
            if not is_enough():
                kv.keep_checkpoints(())

    def _begin(self, prefix: Prefix, checkpoints: set[int]) -> tuple[int, KvCache]:
        """The longest prefix shared with any cache in memory, and the request's own new cache."""
        self._requests += 1
        match = self._nearest(prefix)
        kv = self._restore(self._disk, prefix, checkpoints) if self._disk else None
        if kv is None:
            _, cached, source = self._nearest(prefix) if self._disk else match  # it may be evicted
            kv = source.fork(cached, checkpoints)
        self._running[kv] = prefix
        return match.common, kv

    def _detached(self, kv: KvCache) -> KvCache:
        self.make_room(partial(self._ledger.can_hold, self._needs.pages_bytes(1, 1, 0)))
        kv.detach()
        return kv

    def _nearest(self, prefix: Prefix) -> _Match:
        tokens, last = prefix.tokens, prefix.most_cached
        common, cached, nearest = 0, 0, KvCache(self._ledger)
        kept = ((kv, entry.prefix) for kv, entry in self._kept.items())
        for kv, own in (*kept, *self._running.items()):
            if last > cached and kv.tokens[: cached + 1] == tokens[: cached + 1]:
                shared = min(own.shared_with(prefix), len(kv.tokens), last)
                common = max(common, shared)
                if (further := kv.last_resumable(shared)) > cached:
                    cached, nearest = further, kv
        return _Match(common, cached, nearest)

    def _restore(self, disk: DiskCache, prefix: Prefix, checkpoints: set[int]) -> KvCache | None:
        """Load a prefix from disk, unless memory has nearly as much of it."""
        disk.refresh(prefix, checkpoints)  # even those that memory has dropped
        for point in disk.points(prefix, after=self.cached_length(prefix) * 33 // 32):
            self.make_room(partial(self._ledger.can_hold, self._needs.kv_bytes(point.position)))
            kv = KvCache(self._ledger)
            with ExitStack() as unless_loaded:
                unless_loaded.callback(kv.free)
                kv.allocate(prefix.tokens[: point.position], checkpoints)
                if disk.load(kv, prefix, point):
                    unless_loaded.pop_all()
                    return kv
        return None

    def _worth(self, kv: KvCache) -> float:
        """The tokens of prefill that a kept cache saves, discounted by its age."""
        return (kv.own_tokens + 1) * self._discount(kv)

    def _discount(self, kv: KvCache) -> float:
        return math.exp2((self._kept[kv].request - self._requests) / _HALF_LIFE_REQUESTS)

    def _weights(self) -> dict[KvCache, float]:
        """The caches that have periodic checkpoints, and how likely each is to be used again."""
        kept = {kv: self._discount(kv) * e.chance for kv, e in self._kept.items() if kv.periodic}
        return kept | {kv: 1 for kv in self._running if kv.periodic}

    def _drop(self, kv: KvCache) -> None:
        del self._kept[kv]
        kv.free()


def _turn_tokens(kv: KvCache, prefix: Prefix, is_over: bool) -> int:
    """How many tokens a request must share to count as this cache's next turn, and replace it.

    It is rounded down to a page unless a message ends there. Otherwise a client could plant
    guesses, and see which of them another's request has replaced.
    """
    end = len(kv.tokens)
    if is_over and kv.checkpoints:
        end = min(end, max(kv.checkpoints))
    return end if prefix.is_chat and end in prefix.ends else page_start(end)
