"""Messages to a prompt, by the model's own chat template."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ouzel.errors import ModelError, RequestError
from ouzel.text import sandbox
from ouzel.text.markers import WEDGE
from ouzel.text.messages import checked_messages, checked_tools, map_strings
from ouzel.text.tokenizer import Tokenizer, one_line, valid_unicode

_USE_RAW = "use --raw to give a prompt without a template"
_PEAK_BYTES_PER_CHARACTER = 64  # of messages, while they are rendered


class ChatTemplate:
    """Writes a conversation as the model was trained to read it. Threads may share it."""

    def __init__(
        self,
        sources: Mapping[str, str],
        tokenizer: Tokenizer,
        absence: str = "has no chat template",
    ) -> None:
        """`sources` are named "default" and "tool_use". `absence` says why there may be none."""
        self._sources = sources
        self._tokenizer = tokenizer
        self._absence = absence
        self._compiled: dict[str, jinja2.Template] = {}

    @property
    def has_thinking_switch(self) -> bool:
        """Whether the variable `enable_thinking` means anything to it."""
        return any("enable_thinking" in source for source in self._sources.values())

    def render(
        self,
        /,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        **variables: Any,
    ) -> str:
        """The prompt as text, in which the template's markers and a user's look the same."""
        variables["add_generation_prompt"] = add_generation_prompt
        return self._render(checked_messages(messages), tools, variables, escapes=False)

    def encode(
        self,
        /,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        add_generation_prompt: bool = True,
        **variables: Any,
    ) -> list[int]:
        """The prompt as ids. Only the markers that the template writes become control tokens."""
        variables["add_generation_prompt"] = add_generation_prompt
        checked = checked_messages(messages)
        characters = sum(len(message["content"]) for message in checked)
        with self._tokenizer.make_room(characters * _PEAK_BYTES_PER_CHARACTER):
            text = self._render(checked, tools, variables, escapes=True)
        return self._tokenizer.encode(text)

    def _escape(self, text: str) -> str:
        return self._tokenizer.markers.escape(valid_unicode(text))

    def _reasoning_markers(self, message: dict[str, Any], source: str) -> list[str]:
        """Those that the template must see, to take the reasoning out of an assistant's turn."""
        style = self._tokenizer.dialect.reasoning
        is_apart = isinstance(message.get("reasoning_content"), str)
        if message["role"] == "assistant" and not is_apart and style and style.closer in source:
            return [style.opener, style.closer]
        return []

    def _render(
        self,
        checked: list[dict[str, Any]],
        tools: object,
        variables: dict[str, Any],
        escapes: bool,
    ) -> str:
        name = "tool_use" if tools is not None and "tool_use" in self._sources else "default"
        prepare = self._escape if escapes else valid_unicode
        given = {"messages": checked, "tools": checked_tools(tools), **variables}
        context = {"documents": None, **self._tokenizer.named_tokens, **map_strings(prepare, given)}
        template = self._template(name)
        if escapes:
            for message, escaped in zip(checked, context["messages"], strict=True):
                if kept := self._reasoning_markers(message, self._sources[name]):
                    content = valid_unicode(message["content"])
                    escaped["content"] = self._tokenizer.markers.escape_around(content, kept)
        try:
            return valid_unicode(sandbox.render(template, context))
        except sandbox.RefusalError as error:
            raise RequestError(f"the chat template refuses the messages: {_cause(error)}") from None
        except (jinja2.exceptions.SecurityError, RecursionError) as error:
            raise ModelError(
                f"the model's chat template was stopped ({_cause(error)}); {_USE_RAW}"
            ) from None
        except Exception as error:  # a template can make Python raise anything
            raise RequestError(
                f"the chat template failed ({_cause(error)}); check the messages, or {_USE_RAW}"
            ) from None

    def _template(self, name: str) -> jinja2.Template:
        if not self._sources.get(name):
            raise ModelError(f"this model {self._absence}; {_USE_RAW}")
        if name not in self._compiled:
            try:
                self._compiled[name] = sandbox.compile_template(self._sources[name])
            except Exception as error:  # Jinja's errors, and Python's on the code that it writes
                raise ModelError(
                    f"the model's chat template cannot be used ({_cause(error)}); {_USE_RAW}"
                ) from None
        return self._compiled[name]


def _cause(error: Exception) -> str:
    return one_line(str(error).replace(WEDGE, ""))
