"""Gives sequences their constraints, and keeps what those take inside the budget."""

from collections.abc import Iterable

from ouzel.chat.grammar.constraint import Trie
from ouzel.engine.caching import PromptCache
from ouzel.engine.sequence import Sequence
from ouzel.memory import Ledger
from ouzel.memory.process import release_free_memory
from ouzel.tokenizer import Tokenizer


class Enforcer:
    """The trie of tokens is built for the first grammar, and stays until its room is needed."""

    def __init__(self, ledger: Ledger, cache: PromptCache, tokenizer: Tokenizer) -> None:
        self._ledger = ledger
        self._cache = cache
        self._tokenizer = tokenizer
        self._trie: Trie | None = None
        self._users = 0

    @property
    def idle_bytes(self) -> int:
        """What `release` would give back."""
        return Trie.kept_bytes(self._tokenizer) if self._trie and not self._users else 0

    def nbytes(self, sequences: Iterable[Sequence]) -> int:
        """The most that these take together."""
        sizes = [s.prompt.grammar.nbytes for s in sequences if s.prompt.grammar]
        trie_bytes = Trie.kept_bytes if self._trie else Trie.peak_bytes
        return sum(sizes) + trie_bytes(self._tokenizer) if sizes else 0

    def begin(self, sequence: Sequence) -> None:
        if (grammar := sequence.prompt.grammar) is None:
            return
        nbytes = grammar.nbytes + (0 if self._trie else Trie.peak_bytes(self._tokenizer))
        self._cache.make_room(lambda: self._ledger.can_lend(nbytes))
        with self._ledger.lend(nbytes):
            if self._trie is None:
                self._trie = Trie(self._tokenizer, self._ledger.plan.needs.vocabulary)
                self._ledger.heap_bytes += Trie.kept_bytes(self._tokenizer)
            sequence.constrain(self._trie.constrain(grammar))
        self._ledger.heap_bytes += grammar.nbytes
        self._users += 1

    def end(self, sequence: Sequence) -> None:
        if grammar := sequence.prompt.grammar:
            sequence.constrain(None)
            release_free_memory()
            self._ledger.heap_bytes -= grammar.nbytes
            self._users -= 1

    def release(self) -> None:
        """Give the trie's memory back, unless it is in use."""
        if nbytes := self.idle_bytes:
            self._trie = None
            release_free_memory()
            self._ledger.heap_bytes -= nbytes
