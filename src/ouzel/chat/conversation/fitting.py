"""Rewrites an ordered, escaped conversation into one that the template can write.

How a turn is rewritten does not depend on later turns, so the next prompt starts as this one does.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from ouzel.chat.conversation.abilities import Abilities
from ouzel.chat.conversation.asides import as_aside
from ouzel.chat.conversation.history import paragraphs, with_text_arguments
from ouzel.chat.conversation.model_turns import embed_results
from ouzel.chat.conversation.notation import Notation
from ouzel.chat.messages import Message


def fit(
    history: list[Message], tools: list[dict[str, Any]], abilities: Abilities, notation: Notation
) -> list[Message]:
    turns = _with_guidance(history, tools, abilities, notation) if tools else history
    if not abilities.shows_later_system:
        turns = _with_asides(turns, abilities)
    if abilities.embeds_results:
        turns = embed_results(turns)
    turns = list(_in_known_roles(turns, abilities))
    if not abilities.shows_calls:
        turns = [_with_calls_as_text(turn, notation) for turn in turns]
    elif abilities.needs_text_arguments:
        turns = list(map(with_text_arguments, turns))
    if abilities.needs_alternation:
        turns = list(_without_repeats(turns))
    return _with_user(turns, abilities)


def _with_guidance(
    turns: list[Message], tools: list[dict[str, Any]], abilities: Abilities, notation: Notation
) -> list[Message]:
    """Add to the system message what the template will not say about tools."""
    if not abilities.shows_tools:
        guidance = [notation.tools([tool["function"] for tool in tools]), notation.instruction()]
    elif abilities.shows_calls:
        return turns
    else:  # Granite's default text has an instruction, but under it most calls lack their name
        guidance = [notation.instruction()]
    has_system = turns[0]["role"] == "system"
    system, *rest = turns if has_system else [{"role": "system", "content": ""}, *turns]
    return [system | {"content": paragraphs([system["content"], *guidance])}, *rest]


def _with_asides(history: list[Message], abilities: Abilities) -> list[Message]:
    """A system message that follows a tool's result must not end the loop of calls."""
    turns: list[Message] = []
    is_in_loop = False
    for turn in history:
        is_in_loop = turn["role"] == "tool" or (is_in_loop and turn["role"] == "system")
        if not is_in_loop or turn["role"] == "tool":
            turns.append(turn)
        elif abilities.keeps_reasoning_past_aside:
            turns.append(as_aside(turn))
        else:
            turns[-1] = turns[-1] | {"content": paragraphs([turns[-1]["content"], turn["content"]])}
    return turns


def _in_known_roles(turns: list[Message], abilities: Abilities) -> Iterator[Message]:
    """What the template has no place for becomes the user's text."""
    shows_lone_results = abilities.shows_lone_results and not abilities.embeds_results
    open_calls = 0
    for index, turn in enumerate(turns):
        if turn["role"] == "tool":
            is_shown = abilities.shows_results if open_calls else shows_lone_results and index > 0
            yield turn if is_shown else _result_as_text(turn)
            open_calls = max(open_calls - 1, 0)
            continue
        open_calls = 0 if abilities.embeds_results else len(turn.get("tool_calls", ()))
        is_shown = abilities.shows_later_system if index else abilities.shows_system
        yield turn if turn["role"] != "system" or is_shown else turn | {"role": "user"}


def _result_as_text(result: Message) -> Message:
    source = f"the tool {name}" if (name := result.get("name")) else "a tool"
    return {"role": "user", "content": f"Result of {source}:\n{result['content']}"}


def _with_calls_as_text(turn: Message, notation: Notation) -> Message:
    if "tool_calls" not in turn:
        return turn
    calls = [call["function"] for call in turn["tool_calls"]]
    others = {key: value for key, value in turn.items() if key != "tool_calls"}
    return others | {"content": notation.after(turn["content"], calls)}


def _without_repeats(turns: list[Message]) -> Iterator[Message]:
    for role, group in groupby(turns, itemgetter("role")):
        run = list(group)
        if role in ("user", "assistant"):  # only the last of a run can have calls
            yield run[-1] | {"content": paragraphs(turn["content"] for turn in run)}
        else:
            yield from run


def _with_user(turns: list[Message], abilities: Abilities) -> list[Message]:
    """Put an empty turn where the template insists on the user's."""
    start = int(turns[0]["role"] == "system")
    roles = [turn["role"] for turn in turns[start:]]
    is_absent = abilities.needs_user and "user" not in roles
    if is_absent or (abilities.needs_alternation and roles[:1] == ["assistant"]):
        return [*turns[:start], {"role": "user", "content": ""}, *turns[start:]]
    return turns
