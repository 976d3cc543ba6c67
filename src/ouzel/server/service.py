"""What the routes ask of the models: one stream of events for each request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ouzel.llm.request import Request
from ouzel.llm.results import Piece, Progress
from ouzel.llm.shared_engine import Activity

BACKLOG_EVENTS = 64  # that wait to be taken when a job pauses. It goes on once they are all taken


@dataclass(frozen=True)
class Accepted:
    """The request is valid and its prompt fits. It may still have to wait for its turn."""

    prompt_tokens: int


Event = Accepted | Progress | Piece


class Stream(Protocol):
    async def next_event(self) -> Event:
        """`Accepted`, then pieces up to one with a finish reason; or it raises an `OuzelError`.

        A call that is cancelled loses no event.
        """

    def close(self) -> None:
        """Stop any work that is left. Every job needs this once."""


class Service(Protocol):
    """The models. Its methods belong to the thread of the event loop, and none of them blocks."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def loaded(self) -> str | None:
        """The name of the model that is in memory."""

    def start(self, request: Request, reports_progress: bool = False) -> Stream: ...

    def count(self, request: Request) -> Stream:
        """A job that ends with `Accepted`, even if the prompt is longer than the context."""

    def activity(self) -> Activity | None:
        """Of the model that is in memory. Looking does not count as using it."""

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
