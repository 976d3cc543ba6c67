"""The prefix cache on disk. Each page is a file, named for the model and all tokens up to its end.

So conversations share the files of a common prefix, and a new turn writes only its own pages.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from ouzel.engine.images import ImageToken
from ouzel.engine.kv_cache import KvCache, PageKey, pages_needed
from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.engine.prefix_cache.prefix import Prefix, page_end, page_start
from ouzel.memory import PAGE_POSITIONS, Inventory, PageKind


class ResumePoint(NamedTuple):
    """A position at which a request can resume from stored pages."""

    position: int
    key_tokens: int  # how many tokens name its partly filled pages; a request must share them


class DiskCache:
    def __init__(self, folder: CacheFolder, identity: bytes, inventory: Inventory) -> None:
        self._folder = folder
        self._identity = identity
        self._inventory = inventory
        self._has_warned = False

    def points(self, prefix: Prefix, after: int) -> Iterator[ResumePoint]:
        """The stored points past `after`, the furthest first. One token is left to give logits.

        Names are tried, not listed, so the cost follows the tokens that memory does not have.
        """
        names, last = _Names(self._identity, prefix), prefix.most_cached
        end = page_start(after) + PAGE_POSITIONS
        while end <= last and self._folder.has(names.at(PageKind.FULL, ResumePoint(end, end))):
            end += PAGE_POSITIONS
        for position in range(min(end - 1, last), after, -1):
            for key_tokens in {position, min(page_end(position), len(prefix.tokens))}:
                point = ResumePoint(position, key_tokens)
                pages = pages_needed(self._inventory, position)
                if all(self._folder.has(names.of(page, point)) for page in pages):
                    yield point

    def refresh(self, prefix: Prefix, positions: Iterable[int]) -> None:
        """Mark the files of these positions as recently used."""
        within = sorted(position for position in positions if position < len(prefix.tokens))
        with suppress(OSError):  # a save will report it
            self._folder.touch(self._files(prefix, _points_at(prefix, within)))

    def load(self, kv: KvCache, prefix: Prefix, point: ResumePoint) -> bool:
        """Fill a KV cache's pages from their files. Returns False if any is damaged."""
        files = self._files(prefix, [point])
        is_whole = True
        for name, page in files.items():  # reading on finds every damaged file in one pass
            if self._folder.read(name, kv.page(page)):
                kv.page_changed(page)
            else:
                is_whole = False
        return is_whole

    def save(self, kv: KvCache, prefix: Prefix, positions: Iterable[int]) -> None:
        """Write the pages needed to resume at these positions. What does not fit is left out."""
        files = self._files(prefix, _points_at(prefix, positions))
        lengths = {name: self._inventory.page_bytes[page.kind] for name, page in files.items()}
        try:
            self._folder.put(lengths, lambda name: kv.page(files[name]))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                cause = error.strerror or "another process has it locked"
                message = "cannot write to the prompt cache in %s: %s; answers go on without that"
                logging.getLogger("ouzel").warning(message, self._folder.path, cause)

    def _files(self, prefix: Prefix, points: Iterable[ResumePoint]) -> dict[str, PageKey]:
        names, files, named_pages = _Names(self._identity, prefix), {}, 0
        for point in points:
            for page in reversed([*pages_needed(self._inventory, point.position, named_pages)]):
                files[names.of(page, point)] = page
            named_pages = max(named_pages, point.position // PAGE_POSITIONS)
        return files


def _points_at(prefix: Prefix, positions: Iterable[int]) -> list[ResumePoint]:
    return [ResumePoint(position, prefix.needed_for(position)) for position in positions]


class _Names:
    """A chain of digests over the scope and the tokens, with a link for each page."""

    def __init__(self, identity: bytes, prefix: Prefix) -> None:
        self._tokens = np.array(prefix.tokens, "<u4")
        self._images = {at: t.digest for at, t in enumerate(prefix.tokens) if type(t) is ImageToken}
        self._links = [sha256(identity + prefix.scope.encode(errors="surrogatepass")).digest()]
        for end in range(PAGE_POSITIONS, len(prefix.tokens) + 1, PAGE_POSITIONS):
            self._links.append(self._digest(end))

    def of(self, page: PageKey, point: ResumePoint) -> str:
        end = (page.key + 1) * PAGE_POSITIONS
        is_whole = page.kind != PageKind.RECURRENT and end <= point.position
        return self.at(page.kind, ResumePoint(end, end) if is_whole else point)

    def at(self, kind: PageKind, point: ResumePoint) -> str:
        digest = self._digest(point.key_tokens)
        return f"{kind.name.lower()}-{point.position}-{digest.hex()[:32]}"

    def _digest(self, end: int) -> bytes:
        index = (end - 1) // PAGE_POSITIONS
        tokens = self._tokens[index * PAGE_POSITIONS : end]
        digest = sha256(self._links[index] + tokens.tobytes())
        for at in filter(self._images.__contains__, range(end - len(tokens), end)):
            digest.update(b"%d" % at + self._images[at])
        return digest.digest()
