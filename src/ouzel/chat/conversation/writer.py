"""From a conversation with tools to a prompt, whatever the model's template makes of tools."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

from ouzel.chat.conversation import samples
from ouzel.chat.conversation.boundaries import Boundaries
from ouzel.chat.conversation.capabilities import Capabilities
from ouzel.chat.conversation.history import ordered_history
from ouzel.chat.conversation.image_marks import render_with_marks
from ouzel.chat.conversation.normalizing import normalize
from ouzel.chat.conversation.schemas import simplified, with_descriptions
from ouzel.chat.conversation.workarounds import cut_at_mark, with_cut_mark, without_disguises
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.messages import STANDARD_ROLES, Message
from ouzel.chat.template import ChatTemplate
from ouzel.chat.tools import Tool, ToolConfig
from ouzel.errors import RequestError, quote
from ouzel.tokenizer.tokenizer import Lend

Json = dict[str, Any]
Variables = Mapping[str, Any]

_NO_PARAMETERS = {"type": "object", "properties": {}}
_MOST_BOUNDARIES = 32  # cached `Boundaries`, one for each setting of the template's variables
_SWITCH_CHARACTERS = 16  # a longer value is text, and does not change how a turn opens


class ChatPrompt(NamedTuple):
    tokens: list[int]
    boundaries: tuple[int, ...]  # up to four checkpoints for the prefix cache, ascending
    continues_answer: bool  # it ends after some text of the assistant's


class Images(Protocol):
    """Those whose marks (see image_marks.py) are in a conversation."""

    def expand(self, prompt: str) -> str:
        """Replace each mark by the special tokens that stand for its image."""


class _Ending(NamedTuple):
    """How a prompt ends: inside a field of the last turn, or else after that turn."""

    continued: str = ""  # "content" or "reasoning_content"
    opens_turn: bool = True


class ChatWriter:
    """Turns conversations into prompts. Threads may share it: at worst, two probe the template."""

    def __init__(
        self,
        template: ChatTemplate,
        tokenizer: ChatTokenizer,
        lend: Lend = nullcontext,
        image_text: str = "",
    ) -> None:
        """`image_text` is what the template writes for an image, if the model reads any."""
        self._image_text = image_text
        self._lend = lend
        self._template = template
        self._tokenizer = tokenizer
        self._format = tokenizer.format
        # By whether there are tools, for which a model may have a second template.
        self._capabilities = cache(partial(Capabilities, template, tokenizer.format))
        self._boundaries: dict[tuple[object, ...], Boundaries] = {}  # by that and the variables

    def encode(
        self,
        messages: Sequence[Mapping[str, Any]],
        tool_config: ToolConfig,
        images: Images | None = None,
        /,
        **variables: Any,
    ) -> ChatPrompt:
        """The prompt for OpenAI's `messages` and the `variables` of `apply_chat_template`.

        Special tokens that are written in either, or in tools, encode as ordinary text.
        """
        history = ordered_history(messages)
        ending = _choose_ending(
            history[-1],
            variables.pop("add_generation_prompt", None),
            continues := variables.pop("continue_final_message", None),
        )
        if ending.continued and not continues and history[1:] and _is_empty(history[-1]):
            history, ending = history[:-1], _Ending()
        self._template.check_variables(variables)
        is_hidden = not tool_config.allowed and self._format.hides_uncallable_tools
        shown = () if is_hidden else tool_config.listed
        capabilities = self._capabilities(bool(shown))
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
        tokens = self._tokenizer.encode(images.expand(text) if images else text, self._lend)
        boundaries = self._boundaries_for(bool(shown), escaped)
        positions = boundaries.find(tokens, history[-1]["role"], ending.opens_turn)
        continues_answer = ending.continued == "content" and bool(history[-1]["content"])
        return ChatPrompt(tokens, positions, continues_answer)

    def _write_ending(
        self, history: list[Message], tools: list[Json], variables: Variables, ending: _Ending
    ) -> str:
        variables = {**variables, "add_generation_prompt": ending.opens_turn}
        if not ending.continued:
            return self._write(history, tools, variables)
        *earlier, last = history
        marked = self._write(history, tools, variables, ending.continued)
        if (text := cut_at_mark(marked)) is not None:
            return text
        style = self._format.reasoning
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
        self, history: list[Message], tools: list[Json], variables: Variables, continued: str = ""
    ) -> str:
        capabilities = self._capabilities(bool(tools))
        # Escaping comes first, since the special tokens that normalizing adds are meant.
        history = self._template.escape_messages(history, capabilities.shows_tools)
        tools = self._template.escape(tools)
        if continued:
            history[-1] = with_cut_mark(history[-1], continued)
        if capabilities.shows_calls:
            history = list(self._format.rewrite_calls(history))
        turns = normalize(history, tools, capabilities)
        shown = tools if capabilities.shows_tools else None

        def render(turns: list[Message]) -> str:
            return self._template.render(turns, shown, **variables)

        text = render_with_marks(render, turns, self._image_text)
        return without_disguises(self._format.repair_prompt(text))

    def _require_shown_roles(self, history: list[Message]) -> None:
        """Refuse an unusual role that the template would drop in silence, as many do."""
        for role in {turn["role"] for turn in history}.difference(STANDARD_ROLES):
            sample = [samples.QUESTION, samples.ANSWER, samples.FOLLOW_UP | {"role": role}]
            if samples.FOLLOW_UP["content"] not in self._template.render(sample):
                raise RequestError(
                    f"this model's chat template leaves out the role {quote(role)}; "
                    f"use {', '.join(STANDARD_ROLES)}"
                )

    def _boundaries_for(self, has_tools: bool, variables: Variables) -> Boundaries:
        switches = {
            name: value
            for name, value in variables.items()
            if isinstance(value, int | str) and len(str(value)) <= _SWITCH_CHARACTERS
            if name in self._template.all_sources
        }

        def write(messages: list[Message], add_generation_prompt: bool) -> str:
            settings = {**switches, "add_generation_prompt": add_generation_prompt}
            try:
                return self._write(messages, samples.tools() if has_tools else [], settings)
            except RequestError:
                return ""

        key = (has_tools, *switches.items())
        if (boundaries := self._boundaries.get(key)) is None:
            if len(self._boundaries) >= _MOST_BOUNDARIES:
                self._boundaries.clear()
            boundaries = self._boundaries[key] = Boundaries(write, self._tokenizer)
        return boundaries


def _choose_ending(last: Message, add_generation_prompt: object, continues: object) -> _Ending:
    """`continues` is transformers' `continue_final_message`. None means not given."""
    if add_generation_prompt not in (True, False, None):
        shown = quote(add_generation_prompt)
        raise RequestError(f"add_generation_prompt must be true or false, not {shown}")
    if continues not in (True, False, None, "content", "reasoning_content"):
        raise RequestError(f"continue_final_message must be true or false, not {quote(continues)}")
    is_open = last["role"] == "assistant" and "tool_calls" not in last
    if continues and add_generation_prompt:
        raise RequestError("continue_final_message contradicts add_generation_prompt; drop one")
    if continues and not is_open:
        raise RequestError(
            "continue_final_message needs a last message of the assistant's, without calls; "
            "add one, or leave the field out"
        )
    if not is_open or add_generation_prompt or continues is False:
        return _Ending(opens_turn=add_generation_prompt is not False)
    is_reasoning = last.get("reasoning_content") and not last["content"] and continues != "content"
    if is_reasoning or continues == "reasoning_content":
        return _Ending("reasoning_content", opens_turn=False)
    return _Ending("content", opens_turn=False)


def _is_empty(turn: Message) -> bool:
    return not turn["content"] and not turn.get("reasoning_content")


def _described(tool: Tool, capabilities: Capabilities) -> Json:
    function = dict(tool.given)
    if "parameters" in function and not capabilities.shows_any_schema:
        function["parameters"] = simplified(tool.parameters)
    return {"type": "function", "function": function}


def _completed(tool: Tool) -> Json:
    """A simplified tool with every optional field, for a template that fails on the original."""
    parameters = with_descriptions(simplified(tool.parameters or _NO_PARAMETERS))
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
