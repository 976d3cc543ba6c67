"""A model's chat template: renders messages, and escapes the special tokens in them."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import jinja2

from ouzel.chat import sandbox
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.messages import STANDARD_ROLES, Message, map_strings, walk_texts
from ouzel.errors import ModelError, RequestError, one_line, quote
from ouzel.options import get_caller, spell
from ouzel.tokenizer.special_tokens import WEDGE
from ouzel.tokenizer.tokenizer import valid_unicode

_RAW_PROMPTS = {"python": "generate()", "command": "--raw", "server": "/v1/completions"}
# While a prompt is written there are up to four copies, and one emoji makes each four times larger.
_PEAK_BYTES_PER_CHARACTER = 18
_PEAK_BYTES_PER_CONTROL = 5 * _PEAK_BYTES_PER_CHARACTER  # more, since JSON spells it out
_PEAK_BYTES_PER_SPECIAL = 400  # for the `WEDGE` that escapes it
_PEAK_BYTES_PER_VALUE = 160
_PEAK_BYTES_PER_LEVEL = 40  # of a value's depth, by which a template may indent it
_CONTROL = re.compile(r"[\0-\x08\x0b\x0e-\x1f]")
_SWITCHES = re.compile(r"enable_thinking|(?<![\w.])thinking(?= is (?:not |un)?defined)")
_EFFORT_VARIABLES = re.compile(r"reasoning_effort|\bthinking_effort")
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_UNREADABLE = "a chat template that cannot be read"
_DEFAULTS = {"add_generation_prompt": True, "documents": None}
_RESERVED = ("messages", "tools", "raise_exception", "strftime_now", "namespace", "range", "dict")


class ChatTemplate:
    """Writes a conversation as the model was trained to read it. Threads may share it."""

    def __init__(self, sources: Mapping[str, str] | None, tokenizer: ChatTokenizer) -> None:
        """`sources` has the templates "default" and "tool_use". It is None if unreadable."""
        self._absence = _UNREADABLE if sources is None else "no chat template"
        self._sources = sources or {}
        self._tokenizer = tokenizer
        self._compiled: dict[str, jinja2.Template] = {}
        self.source = self._sources.get("default", "")
        self.all_sources = "".join(self._sources.values())

    def thinking_variables(self, think: bool | None, effort: str | None) -> dict[str, bool | str]:
        """The template's variables that say whether to reason, and how hard. It may have none.

        An effort becomes the least of the model's levels that reaches it, or else the greatest. So
        a model that cannot stop reasoning does as little as it can.
        """
        source, variables = self.all_sources, dict[str, bool | str]()
        levels = self._tokenizer.format.efforts
        if think is not None:
            variables |= dict.fromkeys(_SWITCHES.findall(source), bool(think))
            if not (think or variables):
                effort, levels = _EFFORTS[0], levels[:1]
        if effort in _EFFORTS and levels:
            enough = (level for level in levels if level in _EFFORTS[_EFFORTS.index(effort) :])
            variables |= dict.fromkeys(self.effort_variables, next(enough, levels[-1]))
        return variables

    @property
    def effort_variables(self) -> list[str]:
        """The names under which the template reads a level of effort."""
        return _EFFORT_VARIABLES.findall(self.all_sources)

    @property
    def has_thinking_switch(self) -> bool:
        return bool(self.thinking_variables(False, None))

    def peak_bytes(self, values: list[Any]) -> int:
        """The most memory that escaping and writing these JSON values takes."""
        return sum(
            _PEAK_BYTES_PER_VALUE
            + _PEAK_BYTES_PER_LEVEL * depth
            + _PEAK_BYTES_PER_CHARACTER * len(text)
            + _PEAK_BYTES_PER_SPECIAL * self._tokenizer.special_tokens.count(text)
            + _PEAK_BYTES_PER_CONTROL * len(_CONTROL.findall(text))
            for value in values
            for text, depth in walk_texts(value)
        )

    def escape(self, value: object) -> Any:
        """A copy of a JSON value, in which every special token will encode as text."""
        return map_strings(self._escape_text, value)

    def check_variables(self, variables: Mapping[str, Any]) -> None:
        """Refuse a caller's variables that would replace what the template is given anyway."""
        for name in variables:
            if name in _RESERVED or name in self._tokenizer.named_tokens:
                raise RequestError(f"chat_template_kwargs cannot set {quote(name)}; leave it out")

    def escape_messages(self, checked: list[Message], has_tools: bool) -> list[Message]:
        """Escape messages, except for the tokens by which a template strips past reasoning."""
        escaped = list(map(self._escape_message, checked))
        style = self._tokenizer.format.reasoning
        if style and style.closer in self._sources.get(self._name(has_tools), ""):
            for message, copy in zip(checked, escaped, strict=True):
                is_apart = isinstance(message.get("reasoning_content"), str)
                if message["role"] == "assistant" and not is_apart:
                    content, kept = valid_unicode(message["content"]), [style.opener, style.closer]
                    copy["content"] = self._tokenizer.special_tokens.escape_around(content, kept)
        return escaped

    def render(self, /, messages: Iterable[Message], tools: object = None, **variables: Any) -> str:
        """Run the template on plain values, which it neither checks nor escapes."""
        template = self._template(self._name(has_tools=tools is not None))
        given = {**variables, "messages": list(map(_with_thinking, messages)), "tools": tools}
        context = {**_DEFAULTS, **self._tokenizer.named_tokens, **given}
        try:
            return valid_unicode(sandbox.render(template, context))
        except sandbox.RefusalError as error:
            raise RequestError(f"the chat template refuses the messages: {_cause(error)}") from None
        except (jinja2.exceptions.SecurityError, RecursionError) as error:
            raise ModelError(
                f"the chat template was stopped ({_cause(error)}); {_remedy()}"
            ) from None
        except Exception as error:  # a template can make Python raise anything
            raise RequestError(
                f"the chat template failed ({_cause(error)}); check the messages, or {_remedy()}"
            ) from None

    @cached_property
    def _completions(self) -> re.Pattern[str]:
        return self._tokenizer.special_tokens.completions(self.all_sources)

    @cached_property
    def _role_completions(self) -> re.Pattern[str]:
        return self._tokenizer.special_tokens.completions()

    def _escape_text(self, text: str) -> str:
        text = self._tokenizer.special_tokens.escape(valid_unicode(text))
        start = self._completions.match(text)
        return text[: start.end()] + WEDGE + text[start.end() :] if start else text

    def _escape_message(self, message: Message) -> Message:
        """The role is not escaped, since a template may build a special token from it."""
        role = str.__str__(message["role"])
        if role not in STANDARD_ROLES and (
            self._escape_text(role) != role or self._role_completions.match(role)
        ):
            roles = ", ".join(STANDARD_ROLES)
            raise RequestError(f"the role {quote(role)} could form a special token; use {roles}")
        others = {key: value for key, value in message.items() if key != "role"}
        return {"role": role, **self.escape([others])[0]}

    def _name(self, has_tools: bool) -> str:
        return "tool_use" if has_tools and "tool_use" in self._sources else "default"

    def _template(self, name: str) -> jinja2.Template:
        if not self._sources.get(name):
            raise ModelError(f"this model has {self._absence}; {_remedy()}")
        if name not in self._compiled:
            try:
                self._compiled[name] = sandbox.compile_template(self._sources[name])
            except Exception as error:  # Jinja's errors, and Python's on the code that it writes
                raise ModelError(
                    f"the model's chat template cannot be used ({_cause(error)}); {_remedy()}"
                ) from None
        return self._compiled[name]


def _with_thinking(message: Message) -> Message:
    """gpt-oss's template knows the reasoning by this name, which transformers fills in too."""
    reasoning = message.get("reasoning_content")
    return message if reasoning is None else {**message, "thinking": reasoning}


def _remedy() -> str:
    raw = _RAW_PROMPTS[get_caller()]
    return f"use {raw} for a prompt without a template, or {spell('chat_template')} for another"


def _cause(error: Exception) -> str:
    return one_line(str(error).replace(WEDGE, ""))
