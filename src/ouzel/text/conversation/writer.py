"""From a conversation with tools to a prompt, whatever the model's template makes of tools."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ouzel.text.conversation import model_turns, samples
from ouzel.text.conversation.abilities import Abilities, find_abilities
from ouzel.text.conversation.boundaries import Boundaries
from ouzel.text.conversation.fitting import fit
from ouzel.text.conversation.habits import HABITS, Habit
from ouzel.text.conversation.history import ordered_history
from ouzel.text.conversation.notation import Notation
from ouzel.text.conversation.schemas import simplified
from ouzel.text.messages import Message
from ouzel.text.template import ChatTemplate
from ouzel.text.tokenizer import Tokenizer
from ouzel.text.tools import Tool, Toolbox

Variables = Mapping[str, bool | str]


class ChatPrompt(NamedTuple):
    tokens: list[int]
    boundaries: tuple[int, ...]  # ascending: up to four positions at which a later prompt may part


class ChatWriter:
    """Threads may share it. At worst, two of them find out the same thing about the template."""

    def __init__(self, template: ChatTemplate, tokenizer: Tokenizer) -> None:
        self._template = template
        self._tokenizer = tokenizer
        self._notation = Notation(tokenizer)
        self._habit = HABITS.get(tokenizer.dialect.calls, Habit())
        self._abilities: dict[bool, Abilities] = {}  # by whether there are tools
        self._boundaries: dict[tuple[object, ...], Boundaries] = {}  # by that and the variables

    def encode(
        self, /, messages: Sequence[Mapping[str, Any]], toolbox: Toolbox, **variables: bool | str
    ) -> ChatPrompt:
        """`messages` are as in OpenAI's Chat Completions. Markers in them and in tools are text."""
        history = ordered_history(messages)
        # A marker can be forbidden, but not plain text: shown tools, these would call them.
        is_hidden = not toolbox.allowed and self._tokenizer.dialect.calls in ("json", "harmony")
        shown = () if is_hidden else toolbox.tools
        has_tools = bool(shown)
        abilities = self._abilities_for(has_tools)
        tools = [_described(tool, abilities) for tool in shown]
        with self._template.make_room([history, tools]):
            text = self._write(history, tools, {"add_generation_prompt": True, **variables})
        tokens = self._tokenizer.encode(text)
        boundaries = self._boundaries_for(has_tools, variables)
        return ChatPrompt(tokens, boundaries.find(tokens, history[-1]["role"] == "tool"))

    def _write(
        self, history: list[Message], tools: list[dict[str, Any]], variables: Variables
    ) -> str:
        abilities = self._abilities_for(bool(tools))
        # Escaping comes first, since the markers that fitting adds are meant.
        history = self._template.escape_messages(history, abilities.shows_tools)
        tools = self._template.escape(tools)
        if abilities.shows_calls:
            history = list(self._habit.rewrite(history))
        turns = fit(history, tools, abilities, self._notation)
        text = self._template.fill(turns, tools if abilities.shows_tools else None, variables)
        return model_turns.mend(text) if abilities.embeds_results else self._habit.mend(text)

    def _abilities_for(self, has_tools: bool) -> Abilities:
        if has_tools not in self._abilities:
            self._abilities[has_tools] = find_abilities(self._template, has_tools)
        return self._abilities[has_tools]

    def _boundaries_for(self, has_tools: bool, variables: Variables) -> Boundaries:
        def write(messages: list[Message], add_generation_prompt: bool) -> str:
            settings = {**variables, "add_generation_prompt": add_generation_prompt}
            return self._write(messages, samples.tools() if has_tools else [], settings)

        if (key := (has_tools, *variables.items())) not in self._boundaries:
            self._boundaries[key] = Boundaries(write, self._tokenizer)
        return self._boundaries[key]


def _described(tool: Tool, abilities: Abilities) -> dict[str, Any]:
    parameters = tool.parameters if abilities.shows_any_schema else simplified(tool.parameters)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
