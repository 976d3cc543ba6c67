"""What a caller asks for. Python, the protocols and batches all translate to this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from ouzel.chat.messages import checked_messages
from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import RequestError, quote
from ouzel.llm.thinking import thinks_at
from ouzel.options import check_options, options_of, require_known

if TYPE_CHECKING:
    from ouzel.llm.classifying import Choices

_KEYWORDS = (  # the fields that Python's `stream` takes, besides the sampling options
    "think", "tools", "tool_choice", "parallel_tool_calls", "schema", "progress",
    "chat_template_kwargs", "add_generation_prompt", "continue_final_message",
    "reasoning_effort",  # which `make_request` turns into `think` and `effort`
)  # fmt: skip
_SWITCHES = ("enable_thinking", "thinking")
THINKING_VARIABLES = (*_SWITCHES, "reasoning_effort")  # among `chat_template_kwargs`


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request has `messages`, or else a raw `prompt`. `Model.prepare` checks its values."""

    model: str = ""  # as the answer names it
    messages: Sequence[Mapping[str, Any]] | None = None
    prompt: str | Iterable[int] = ""
    suffix: str | None = None  # the text after the answer, which fills in the middle
    echoes: bool = False  # the raw prompt is given back, with any log-probabilities
    think: bool | None = None
    effort: str | None = None  # a level of reasoning, for a model that has levels
    tools: Sequence[Mapping[str, Any]] | None = None
    tool_choice: str | Mapping[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    schema: Mapping[str, Any] | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None  # more variables for the template
    add_generation_prompt: bool | None = None
    continue_final_message: bool | str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # of `SamplingParams`, as given
    choices: "Choices | None" = None  # labels, of which the answer is the likeliest
    progress: Callable[[int, int], None] | None = None  # gets prompt tokens done, and in all
    now: datetime | None = None  # the time that a template sees, if not the clock's
    cache_scope: str = ""  # only requests with the same one share the prefix cache
    opens_paths: bool = False  # an image may be a path in a string, which no client's may be
    is_one_off: bool = False  # unlikely to have a next turn, so the prefix cache drops it early
    only_prefills: bool = False  # it fills the prefix cache, and its answer has no token

    def __post_init__(self) -> None:
        """Settings for thinking in `chat_template_kwargs` override `think` and `effort`."""
        variables = {} if self.chat_template_kwargs is None else self.chat_template_kwargs
        if not isinstance(variables, Mapping) or not all(isinstance(k, str) for k in variables):
            raise RequestError("chat_template_kwargs must be a mapping from names to values")
        if effort := _variable(variables, "reasoning_effort", str):
            object.__setattr__(self, "effort", effort)
        switches = [_variable(variables, name, bool) for name in _SWITCHES]
        for think in (*switches, thinks_at(effort)):
            if think is not None:
                object.__setattr__(self, "think", think)
                break

    @classmethod
    def from_keywords(cls, prompt: Any, keywords: Mapping[str, Any], **more: Any) -> Self:
        """From the arguments of `Model.stream`, and `more` fields."""
        require_known(keywords, [*_KEYWORDS, *options_of(SamplingParams)])
        own = {name: value for name, value in keywords.items() if name in _KEYWORDS}
        options = {name: value for name, value in keywords.items() if name not in own}
        own["messages" if _is_chat(prompt) else "prompt"] = prompt
        return cls(options=options, opens_paths=True, **own, **more)

    def checked_options(self) -> dict[str, Any]:
        if self.progress is not None and not callable(self.progress):
            raise RequestError("progress must be a function of (tokens done, tokens in all)")
        return check_options(SamplingParams, self.options)

    @property
    def template_variables(self) -> dict[str, Any]:
        """All that the caller gives the template, besides the messages and the tools."""
        ending = ("add_generation_prompt", "continue_final_message")
        given = {name: getattr(self, name) for name in ending if getattr(self, name) is not None}
        return {**(self.chat_template_kwargs or {}), **given}


def require_messages(messages: Any) -> Any:
    """Refuse an empty list or a string as messages, which would otherwise pass for a prompt."""
    return messages if _is_chat(messages) else checked_messages(messages)


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and bool(prompt) and isinstance(prompt[0], Mapping)


def _variable(variables: Mapping[str, Any], name: str, kind: type) -> Any:
    if not isinstance(value := variables.get(name), kind | None):
        expected = "true or false" if kind is bool else "a string"
        raise RequestError(f"chat_template_kwargs.{name} must be {expected}, not {quote(value)}")
    return value
