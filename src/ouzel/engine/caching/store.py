"""Pages of state on disk. Each is a file, named for the model and for every token that it saw.

So conversations share the files of a common start, and a new turn writes only its own pages.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

import numpy as np

from ouzel.engine.caching.folder import Folder
from ouzel.engine.state import Place, State, places_needed
from ouzel.memory import PAGE_POSITIONS, Inventory, PageKind

_FULL_PAGE = re.compile(r"full-(\d{1,9})-[0-9a-f]+")


class PromptStore:
    def __init__(self, folder: Folder, identity: bytes, inventory: Inventory) -> None:
        self._folder = folder
        self._identity = identity
        self._inventory = inventory
        self._has_warned = False

    def positions(self, tokens: list[int], after: int) -> Iterator[int]:
        """Those from which the tokens could go on, the furthest first."""
        names = _Names(self._identity, tokens)
        ends = [
            end
            for match in map(_FULL_PAGE.fullmatch, self._folder.names())
            if match and after < (end := int(match[1])) <= len(tokens)
            if match[0] == names.at(PageKind.FULL, end)
        ]
        for end in sorted(ends, reverse=True):
            if all(map(self._folder.has, reversed(self._files(names, [end])))):
                yield end

    def refresh(self, tokens: list[int], positions: Iterable[int]) -> None:
        """Keep the files of these positions from ageing."""
        within = sorted(position for position in positions if position <= len(tokens))
        with suppress(OSError):  # a save will report it
            self._folder.touch(self._files(_Names(self._identity, tokens), within))

    def load(self, state: State) -> bool:
        """Fill its pages, unless one of them is damaged."""
        files = self._files(_Names(self._identity, state.tokens), [len(state.tokens)])
        is_whole = True
        for name, place in files.items():  # reading on finds every damaged file in one pass
            if self._folder.read(name, state.page(place)):
                state.page_changed(place)
            else:
                is_whole = False
        return is_whole

    def save(self, state: State, positions: Iterable[int]) -> None:
        """The end is left out of a state that is larger than the folder."""
        files = self._files(_Names(self._identity, state.tokens), positions)
        lengths = {name: self._inventory.page_bytes[place.kind] for name, place in files.items()}
        try:
            self._folder.put(lengths, lambda name: state.page(files[name]))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                message = "cannot write to the prompt cache in %s: %s; answers go on without that"
                logging.getLogger("ouzel").warning(message, self._folder.path, error.strerror)

    def _files(self, names: "_Names", positions: Iterable[int]) -> dict[str, Place]:
        return {
            names.of(place, position): place
            for position in positions
            for place in places_needed(self._inventory, position)
        }


class _Names:
    """A chain of digests over the tokens, with a link for each page."""

    def __init__(self, identity: bytes, tokens: list[int]) -> None:
        self._tokens = np.array(tokens, "<u4")
        self._links = [identity]
        for end in range(PAGE_POSITIONS, len(tokens) + 1, PAGE_POSITIONS):
            self._links.append(self._digest(end))

    def of(self, place: Place, position: int) -> str:
        """A page that `position` cuts is named for the tokens before the cut."""
        is_recurrent = place.kind == PageKind.RECURRENT
        end = position if is_recurrent else min(position, (place.key + 1) * PAGE_POSITIONS)
        return self.at(place.kind, end)

    def at(self, kind: PageKind, end: int) -> str:
        return f"{kind.name.lower()}-{end}-{self._digest(end).hex()[:32]}"

    def _digest(self, end: int) -> bytes:
        index = (end - 1) // PAGE_POSITIONS
        tokens = self._tokens[index * PAGE_POSITIONS : end]
        return sha256(self._links[index] + tokens.tobytes()).digest()
