"""What a caller asks for. Python, the protocols and batches all translate to this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Request:
    """It has `messages`, or else a raw `prompt`. Its values are checked when it is prepared."""

    model: str = ""  # as the answer names it
    messages: Sequence[Mapping[str, Any]] | None = None
    prompt: str | Iterable[int] = ""
    think: bool | None = None
    effort: str | None = None  # a level of reasoning, for a model that has levels
    tools: Sequence[Mapping[str, Any]] | None = None
    tool_choice: str | Mapping[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    schema: Mapping[str, Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Options`
    now: datetime | None = None  # the time that a template sees, if not the clock's
    cache_scope: str = ""  # only requests with the same one share the prompt cache
    is_streamed: bool = False
    reports_progress: bool = False


@dataclass(frozen=True)
class Progress:
    """Through the prompt, for a request that asks. Cached tokens count as done."""

    done_tokens: int
    prompt_tokens: int
