"""What every protocol is translated to: one request, and one stream of events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ouzel.engine import Activity, Piece


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `Model.stream`. It has `messages`, or else a raw `prompt`."""

    model: str  # one of the service's names
    messages: Sequence[Mapping[str, Any]] | None = None
    prompt: str | Sequence[int] = ""
    think: bool | None = None
    effort: str | None = None  # a level of reasoning, for a model that has levels
    tools: Sequence[Mapping[str, Any]] | None = None
    tool_choice: str | Mapping[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    schema: Mapping[str, Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Options`
    is_streamed: bool = False
    reports_progress: bool = False


@dataclass(frozen=True)
class Accepted:
    """The request is valid and its prompt fits. It may still have to wait for its turn."""

    prompt_tokens: int


@dataclass(frozen=True)
class Progress:
    """Through the prompt, for a request that asks. Cached tokens count as done."""

    done_tokens: int
    prompt_tokens: int


Event = Accepted | Progress | Piece


class Job(Protocol):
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

    def start(self, request: Request) -> Job: ...

    def count(self, request: Request) -> Job:
        """A job that ends with `Accepted`, even if the prompt is longer than the context."""

    def activity(self) -> Activity | None:
        """Of the model that is in memory. Looking does not count as using it."""

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
