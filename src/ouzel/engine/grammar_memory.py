"""Keeps the memory of guided decoding inside the budget."""

from collections.abc import Iterable
from typing import Protocol

from ouzel.engine.prefix_cache.in_memory import PrefixCache
from ouzel.engine.sequence import Sequence
from ouzel.memory import Ledger
from ouzel.memory.process import release_free_memory


class GrammarIndex(Protocol):
    """A large table that all grammars of a model share. The first one to start builds it."""

    peak_bytes: int  # while it is built
    kept_bytes: int

    @property
    def is_built(self) -> bool: ...

    def build(self) -> None: ...
    def free(self) -> None: ...


class GrammarMemory:
    """Starts and stops each sequence's grammar. The index stays until its memory is needed."""

    def __init__(self, ledger: Ledger, cache: PrefixCache, index: GrammarIndex) -> None:
        self._ledger = ledger
        self._cache = cache
        self._index = index
        self._users = 0

    @property
    def idle_bytes(self) -> int:
        """What `release` would give back."""
        return self._index.kept_bytes if self._index.is_built and not self._users else 0

    def nbytes(self, sequences: Iterable[Sequence]) -> int:
        """The most that the grammars of these sequences take together, with the index."""
        index, nbytes = self._index, sum(sequence.output.grammar_bytes for sequence in sequences)
        return nbytes and nbytes + (index.kept_bytes if index.is_built else index.peak_bytes)

    def start(self, sequence: Sequence) -> None:
        if not (grammar_bytes := sequence.output.grammar_bytes):
            return
        nbytes = grammar_bytes + (0 if self._index.is_built else self._index.peak_bytes)
        self._cache.make_room(lambda: self._ledger.can_lend(nbytes))
        with self._ledger.lend(nbytes):
            if not self._index.is_built:
                self._index.build()
                self._ledger.heap_bytes += self._index.kept_bytes
            sequence.output.start()
        self._ledger.heap_bytes += grammar_bytes
        self._users += 1

    def stop(self, sequence: Sequence) -> None:
        if grammar_bytes := sequence.output.grammar_bytes:
            sequence.output.stop()
            release_free_memory()
            self._ledger.heap_bytes -= grammar_bytes
            self._users -= 1

    def release(self) -> None:
        """Give the index's memory back, unless it is in use."""
        if nbytes := self.idle_bytes:
            self._index.free()
            release_free_memory()
            self._ledger.heap_bytes -= nbytes
