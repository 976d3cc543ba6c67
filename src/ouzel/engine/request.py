"""What a caller asks for. Python, the protocols and batches all translate to this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ouzel.errors import RequestError, quote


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
    chat_template_kwargs: Mapping[str, Any] | None = None  # more variables for the template
    add_generation_prompt: bool | None = None
    continue_final_message: bool | str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # the fields of `Options`
    now: datetime | None = None  # the time that a template sees, if not the clock's
    cache_scope: str = ""  # only requests with the same one share the prompt cache
    is_streamed: bool = False
    reports_progress: bool = False

    def __post_init__(self) -> None:
        """What the template's own variables say about thinking wins."""
        variables = {} if self.chat_template_kwargs is None else self.chat_template_kwargs
        if not isinstance(variables, Mapping) or not all(isinstance(k, str) for k in variables):
            raise RequestError("chat_template_kwargs must be a mapping from names to values")
        if effort := _variable(variables, "reasoning_effort", str):
            object.__setattr__(self, "effort", effort)
        switches = [_variable(variables, name, bool) for name in ("enable_thinking", "thinking")]
        for think in (*switches, thinks_at(effort)):
            if think is not None:
                object.__setattr__(self, "think", think)
                break

    @property
    def template_variables(self) -> dict[str, Any]:
        """All that the caller gives the template, besides the messages and the tools."""
        ending = ("add_generation_prompt", "continue_final_message")
        given = {name: getattr(self, name) for name in ending if getattr(self, name) is not None}
        return {**(self.chat_template_kwargs or {}), **given}


def thinks_at(setting: str | None) -> bool | None:
    """Whether a level of effort, or a type of thinking, turns thinking on."""
    return None if setting is None else setting not in ("none", "minimal", "disabled", "off")


def _variable(variables: Mapping[str, Any], name: str, kind: type) -> Any:
    if not isinstance(value := variables.get(name), kind | None):
        expected = "true or false" if kind is bool else "a string"
        raise RequestError(f"chat_template_kwargs.{name} must be {expected}, not {quote(value)}")
    return value


@dataclass(frozen=True)
class Progress:
    """Through the prompt, for a request that asks. Cached tokens count as done."""

    done_tokens: int
    prompt_tokens: int
