"""Pages of state on disk. Each is a file, named for the model and for every token that it saw.

So conversations share the files of a common start, and a new turn writes only its own pages.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from ouzel.engine.kv_cache import KvCache, Place, places_needed
from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.engine.prefix_cache.prefix import Prefix, page_end, page_start
from ouzel.memory import PAGE_POSITIONS, Inventory, PageKind


class Cut(NamedTuple):
    """A position from which stored pages let a request go on."""

    position: int
    key_tokens: int  # that name the pages which the position cuts, so a request must share them


class DiskCache:
    def __init__(self, folder: CacheFolder, identity: bytes, inventory: Inventory) -> None:
        self._folder = folder
        self._identity = identity
        self._inventory = inventory
        self._has_warned = False

    def cuts(self, prefix: Prefix, after: int) -> Iterator[Cut]:
        """Those that the folder has, the furthest first. One token is left to give logits.

        Names are tried, not listed, so the cost follows the tokens that memory does not have.
        """
        names, last = _Names(self._identity, prefix), len(prefix.tokens) - 1
        end = page_start(after) + PAGE_POSITIONS
        while end <= last and self._folder.has(names.at(PageKind.FULL, Cut(end, end))):
            end += PAGE_POSITIONS
        for position in range(min(end - 1, last), after, -1):
            for key_tokens in {position, min(page_end(position), len(prefix.tokens))}:
                cut = Cut(position, key_tokens)
                places = places_needed(self._inventory, position)
                if all(self._folder.has(names.of(place, cut)) for place in places):
                    yield cut

    def refresh(self, prefix: Prefix, positions: Iterable[int]) -> None:
        """Keep the files of these positions from ageing."""
        within = sorted(position for position in positions if position < len(prefix.tokens))
        with suppress(OSError):  # a save will report it
            self._folder.touch(self._files(prefix, _cuts_at(prefix, within)))

    def load(self, kv: KvCache, prefix: Prefix, cut: Cut) -> bool:
        """Fill its pages, unless one of them is damaged."""
        files = self._files(prefix, [cut])
        is_whole = True
        for name, place in files.items():  # reading on finds every damaged file in one pass
            if self._folder.read(name, kv.page(place)):
                kv.page_changed(place)
            else:
                is_whole = False
        return is_whole

    def save(self, kv: KvCache, prefix: Prefix, positions: Iterable[int]) -> None:
        """The end is left out of a state that is larger than the folder."""
        files = self._files(prefix, _cuts_at(prefix, positions))
        lengths = {name: self._inventory.page_bytes[place.kind] for name, place in files.items()}
        try:
            self._folder.put(lengths, lambda name: kv.page(files[name]))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                cause = error.strerror or "another process has it locked"
                message = "cannot write to the prompt cache in %s: %s; answers go on without that"
                logging.getLogger("ouzel").warning(message, self._folder.path, cause)

    def _files(self, prefix: Prefix, cuts: Iterable[Cut]) -> dict[str, Place]:
        names = _Names(self._identity, prefix)
        return {
            names.of(place, cut): place
            for cut in cuts
            for place in reversed([*places_needed(self._inventory, cut.position)])
        }


def _cuts_at(prefix: Prefix, positions: Iterable[int]) -> list[Cut]:
    return [Cut(position, prefix.needed_for(position)) for position in positions]


class _Names:
    """A chain of digests over the scope and the tokens, with a link for each page."""

    def __init__(self, identity: bytes, prefix: Prefix) -> None:
        self._tokens = np.array(prefix.tokens, "<u4")
        self._links = [sha256(identity + prefix.scope.encode(errors="surrogatepass")).digest()]
        for end in range(PAGE_POSITIONS, len(prefix.tokens) + 1, PAGE_POSITIONS):
            self._links.append(self._digest(end))

    def of(self, place: Place, cut: Cut) -> str:
        end = (place.key + 1) * PAGE_POSITIONS
        is_whole = place.kind != PageKind.RECURRENT and end <= cut.position
        return self.at(place.kind, Cut(end, end) if is_whole else cut)

    def at(self, kind: PageKind, cut: Cut) -> str:
        digest = self._digest(cut.key_tokens)
        return f"{kind.name.lower()}-{cut.position}-{digest.hex()[:32]}"

    def _digest(self, end: int) -> bytes:
        index = (end - 1) // PAGE_POSITIONS
        tokens = self._tokens[index * PAGE_POSITIONS : end]
        return sha256(self._links[index] + tokens.tobytes()).digest()
