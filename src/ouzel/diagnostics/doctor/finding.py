"""What a check returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding(ABC):
    """A subclass's fields are its facts, and `--json` prints them as they are."""

    @abstractmethod
    def describe(self) -> Iterator[str]:
        """The facts, in a few short lines."""

    def advise(self) -> Iterator[str]:
        """Pieces of advice, each saying what is wrong and what to do about it."""
        return iter(())

    @property
    def is_broken(self) -> bool:
        """Whether Ouzel cannot be trusted to answer here. Slowness does not count."""
        return False


@dataclass(frozen=True)
class Unchecked(Finding):
    """A check that failed to run."""

    error: str

    def describe(self) -> Iterator[str]:
        yield f"not checked: {self.error}"
