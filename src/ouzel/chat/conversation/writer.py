"""From a conversation with tools to a prompt, whatever the model's template makes of tools."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from ouzel.chat.conversation import samples
from ouzel.chat.conversation.boundaries import Boundaries
from ouzel.chat.conversation.capabilities import Capabilities, find_capabilities
from ouzel.chat.conversation.continuation import (
    Ending,
    Field,
    choose_ending,
    cut_at_mark,
    with_cut_mark,
)
from ouzel.chat.conversation.history import ordered_history
from ouzel.chat.conversation.normalizing import normalize
from ouzel.chat.conversation.schemas import simplified, with_descriptions
from ouzel.chat.conversation.workarounds import without_disguises
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.messages import STANDARD_ROLES, Message
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.errors import RequestError, quote
from ouzel.tokenizer.tokenizer import Lend

Json = dict[str, Any]
Variables = Mapping[str, Any]

_NO_PARAMETERS = {"type": "object", "properties": {}}
_MOST_BOUNDARIES = 32  # settings of the variables for which they are kept
_SWITCH_CHARACTERS = 16  # a longer value is text, and does not change how a turn opens


class ChatPrompt(NamedTuple):
    tokens: list[int]
    boundaries: tuple[int, ...]  # ascending: up to four positions at which a later prompt may part
    continues_answer: bool  # it ends after some text of the assistant's


class ChatWriter:
    """Threads may share it. At worst, two of them find out the same thing about the template."""

    def __init__(
        self, template: ChatTemplate, tokenizer: ChatTokenizer, lend: Lend = nullcontext
    ) -> None:
        self._lend = lend
        self._template = template
        self._tokenizer = tokenizer
        self._format = tokenizer.format
        self._capabilities: dict[bool, Capabilities] = {}  # by whether there are tools
        self._boundaries: dict[tuple[object, ...], Boundaries] = {}  # by that and the variables

    def encode(
        self, messages: Sequence[Mapping[str, Any]], tool_config: ToolConfig, /, **variables: Any
    ) -> ChatPrompt:
        """`messages` are as in OpenAI's Chat Completions, and `variables` as in transformers'
        `apply_chat_template`. Markers in any of them, and in tools, are text.
        """
        history = ordered_history(messages)
        ending = choose_ending(
            history[-1],
            variables.pop("add_generation_prompt", None),
            continues := variables.pop("continue_final_message", None),
        )
        if ending.continued and not continues and history[1:] and _is_empty(history[-1]):
            history, ending = history[:-1], Ending()
        self._template.check_variables(variables)
        is_hidden = not tool_config.allowed and self._format.hides_uncallable_tools
        shown = () if is_hidden else tool_config.offered
        capabilities = self._capabilities_for(bool(shown))
        tools = [_described(tool, capabilities) for tool in shown]
        with self._lend(self._template.peak_bytes([history, tools, variables])):
            escaped = self._template.escape(variables)
            try:
                text = self._write_ending(history, tools, escaped, ending)
            except RequestError:
                if not shown:
                    raise
                text = self._write_ending(history, list(map(_completed, shown)), escaped, ending)
            self._require_shown_roles(history)
        tokens = self._tokenizer.encode(text, self._lend)
        boundaries = self._boundaries_for(bool(shown), escaped)
        positions = boundaries.find(tokens, history[-1]["role"], ending.opens_turn)
        continues_answer = ending.continued == "content" and bool(history[-1]["content"])
        return ChatPrompt(tokens, positions, continues_answer)

    def _write_ending(
        self, history: list[Message], tools: list[Json], variables: Variables, ending: Ending
    ) -> str:
        variables = {**variables, "add_generation_prompt": ending.opens_turn}
        if ending.continued is None:
            return self._write(history, tools, variables)
        *earlier, last = history
        marked = self._write(history, tools, variables, ending.continued)
        if (text := cut_at_mark(marked)) is not None:
            return text
        style = self._tokenizer.format.reasoning
        if ending.continued == "content" or not (style and earlier):
            what = "text" if ending.continued == "content" else "reasoning"
            raise RequestError(
                f"this model's chat template cannot continue the {what} of the last message; "
                "end with the user's, or set add_generation_prompt"
            )
        # Some templates never write a last turn's reasoning, so a new turn is opened for it.
        opening = {**variables, **self._template.thinking_variables(True, None)}
        text = self._write(earlier, tools, opening | {"add_generation_prompt": True})
        is_open = text.rstrip().endswith((style.opener + style.label).rstrip())
        reasoning: str = self._template.escape(last.get("reasoning_content", ""))
        return text + ("" if is_open else style.opener + style.label) + reasoning

    def _write(
        self,
        history: list[Message],
        tools: list[Json],
        variables: Variables,
        continued: Field | None = None,
    ) -> str:
        capabilities = self._capabilities_for(bool(tools))
        # Escaping comes first, since the special tokens that normalizing adds are meant.
        history = self._template.escape_messages(history, capabilities.shows_tools)
        tools = self._template.escape(tools)
        if continued:
            history[-1] = with_cut_mark(history[-1], continued)
        if capabilities.shows_calls:
            history = list(self._format.rewrite_calls(history))
        turns = normalize(history, tools, capabilities, self._format)
        text = self._template.fill(turns, tools if capabilities.shows_tools else None, variables)
        return without_disguises(self._format.repair_prompt(text))

    def _require_shown_roles(self, history: list[Message]) -> None:
        """Many templates pass over a role that they do not know, without a word."""
        for role in {turn["role"] for turn in history}.difference(STANDARD_ROLES):
            sample = [samples.QUESTION, samples.ANSWER, samples.FOLLOW_UP | {"role": role}]
            if samples.FOLLOW_UP["content"] not in self._template.render(sample):
                raise RequestError(
                    f"this model's chat template leaves out the role {quote(role)}; "
                    f"use {', '.join(STANDARD_ROLES)}"
                )

    def _capabilities_for(self, has_tools: bool) -> Capabilities:
        if has_tools not in self._capabilities:
            self._capabilities[has_tools] = find_capabilities(
                self._template, self._format, has_tools
            )
        return self._capabilities[has_tools]

    def _boundaries_for(self, has_tools: bool, variables: Variables) -> Boundaries:
        switches = {
            name: value
            for name, value in variables.items()
            if isinstance(value, int | str) and len(str(value)) <= _SWITCH_CHARACTERS
            if self._template.mentions(name)
        }

        def write(messages: list[Message], add_generation_prompt: bool) -> str:
            settings = {**switches, "add_generation_prompt": add_generation_prompt}
            return self._write(messages, samples.tools() if has_tools else [], settings)

        key = (has_tools, *switches.items())
        if (boundaries := self._boundaries.get(key)) is None:
            if len(self._boundaries) >= _MOST_BOUNDARIES:
                self._boundaries.clear()
            boundaries = self._boundaries[key] = Boundaries(write, self._tokenizer)
        return boundaries


def _is_empty(turn: Message) -> bool:
    return not turn["content"] and not turn.get("reasoning_content")


def _described(tool: Tool, capabilities: Capabilities) -> Json:
    function = dict(tool.given)
    if "parameters" in function and not capabilities.shows_any_schema:
        function["parameters"] = simplified(tool.parameters)
    return {"type": "function", "function": function}


def _completed(tool: Tool) -> Json:
    """For a template that fails on a tool as it was given: plain, and with nothing left out."""
    parameters = with_descriptions(simplified(tool.parameters or _NO_PARAMETERS))
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
