"""A model that is on this machine."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StoredModel:
    name: str  # which every command accepts
    source: str  # "Hugging Face", or the program that downloaded it
    path: Path
    size_bytes: int
    is_whole: bool = True
    unused: tuple[str, ...] = ()  # that program's settings for it, which Ouzel does not follow


def total_bytes(paths: Iterable[Path]) -> int:
    """Add up the sizes of the files that exist. One that several links lead to counts once."""
    sizes = {}
    for path in paths:
        with suppress(OSError, RuntimeError):  # the latter for a loop of links
            if path.is_file():
                sizes[path.resolve()] = path.stat().st_size
    return sum(sizes.values())
