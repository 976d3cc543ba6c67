"""What every protocol is translated to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ouzel.engine.prompts import Prompt, Prompts
from ouzel.text.tools import make_toolbox


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `Model.stream`. It has `messages`, or else a raw `prompt`."""

    model: str  # as the answer names it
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

    def prepare(self, prompts: Prompts) -> Prompt:
        if self.messages is None:
            return prompts.raw(self.prompt, self.schema)
        toolbox = make_toolbox(self.tools, self.tool_choice, self.parallel_tool_calls)
        return prompts.chat(self.messages, self.think, toolbox, self.schema, self.effort)


@dataclass(frozen=True)
class Progress:
    """Through the prompt, for a request that asks. Cached tokens count as done."""

    done_tokens: int
    prompt_tokens: int
