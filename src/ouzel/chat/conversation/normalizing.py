"""Rewrites an ordered, escaped conversation into one that the template can write.

How a turn is rewritten does not depend on later turns, so the next prompt starts as this one does.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from ouzel.chat.calls.syntax import as_json
from ouzel.chat.content import paragraphs
from ouzel.chat.conversation.capabilities import Capabilities
from ouzel.chat.conversation.workarounds import disguised_as_result, with_text_arguments
from ouzel.chat.format import ChatFormat
from ouzel.chat.messages import Message

_EXAMPLE = {"name": "tool_name", "arguments": {"parameter_name": "value"}}


def normalize(
    history: list[Message], tools: list[dict[str, Any]], capabilities: Capabilities
) -> list[Message]:
    format = capabilities.format
    turns = _with_guidance(history, tools, capabilities) if tools else history
    if not capabilities.shows_later_system:
        turns = _with_system_in_loops(turns, capabilities)
    if capabilities.embeds_results and format.embed_results:
        turns = format.embed_results(turns)
    turns = list(_in_known_roles(turns, capabilities))
    if not capabilities.shows_calls:
        turns = [_with_calls_as_text(turn, format) for turn in turns]
    elif capabilities.needs_text_arguments:
        turns = list(map(with_text_arguments, turns))
    if capabilities.needs_alternation:
        turns = list(_without_repeats(turns))
    return _with_user(turns, capabilities)


def _with_guidance(
    turns: list[Message], tools: list[dict[str, Any]], capabilities: Capabilities
) -> list[Message]:
    """Add to the system message what the template will not say about tools."""
    example = capabilities.format.calls.to_text([_EXAMPLE])
    instruction = (
        "You have access to tools. Whenever one can help with the user's query, respond with "
        "a call and nothing else. A call must have exactly this form:\n"
        f"{example}\nAfter a tool has given its result, answer from that."
    )
    if not capabilities.shows_tools:
        guidance = [
            "\n".join(["These are your tools:", *(as_json(tool["function"]) for tool in tools)]),
            instruction,
        ]
    elif capabilities.shows_calls:
        return turns
    else:  # Granite's default text has an instruction, but under it most calls lack their name
        guidance = [instruction]
    has_system = turns[0]["role"] == "system"
    system, *rest = turns if has_system else [{"role": "system", "content": ""}, *turns]
    return [system | {"content": paragraphs([system["content"], *guidance])}, *rest]


def _with_system_in_loops(history: list[Message], capabilities: Capabilities) -> list[Message]:
    """A system message that follows a tool's result must not end the loop of calls."""
    turns: list[Message] = []
    is_in_loop = False
    for turn in history:
        is_in_loop = turn["role"] == "tool" or (is_in_loop and turn["role"] == "system")
        if not is_in_loop or turn["role"] == "tool":
            turns.append(turn)
        elif capabilities.keeps_reasoning_past_disguise:
            turns.append(disguised_as_result(turn))
        else:
            turns[-1] = turns[-1] | {"content": paragraphs([turns[-1]["content"], turn["content"]])}
    return turns


def _in_known_roles(turns: list[Message], capabilities: Capabilities) -> Iterator[Message]:
    """Turn the results and system messages that the template would drop into user's messages."""
    shows_lone_results = capabilities.shows_lone_results and not capabilities.embeds_results
    open_calls = 0
    for index, turn in enumerate(turns):
        if turn["role"] == "tool":
            is_shown = (
                capabilities.shows_results if open_calls else shows_lone_results and index > 0
            )
            yield turn if is_shown else _result_as_text(turn)
            open_calls = max(open_calls - 1, 0)
            continue
        open_calls = 0 if capabilities.embeds_results else len(turn.get("tool_calls", ()))
        is_shown = capabilities.shows_later_system if index else capabilities.shows_system
        yield turn if turn["role"] != "system" or is_shown else turn | {"role": "user"}


def _result_as_text(result: Message) -> Message:
    source = f"the tool {name}" if (name := result.get("name")) else "a tool"
    return {"role": "user", "content": f"Result of {source}:\n{result['content']}"}


def _with_calls_as_text(turn: Message, format: ChatFormat) -> Message:
    if "tool_calls" not in turn:
        return turn
    calls = [call["function"] for call in turn["tool_calls"]]
    others = {key: value for key, value in turn.items() if key != "tool_calls"}
    text = turn["content"] and turn["content"] + format.calls.lead
    return others | {"content": text + format.calls.to_text(calls)}


def _without_repeats(turns: list[Message]) -> Iterator[Message]:
    for role, group in groupby(turns, itemgetter("role")):
        run = list(group)
        if role in ("user", "assistant"):  # only the last of a run can have calls
            yield run[-1] | {"content": paragraphs(turn["content"] for turn in run)}
        else:
            yield from run


def _with_user(turns: list[Message], capabilities: Capabilities) -> list[Message]:
    """Insert an empty user's turn, if the template insists on one."""
    start = int(turns[0]["role"] == "system")
    roles = [turn["role"] for turn in turns[start:]]
    is_absent = capabilities.needs_user and "user" not in roles
    if is_absent or (capabilities.needs_alternation and roles[:1] == ["assistant"]):
        return [*turns[:start], {"role": "user", "content": ""}, *turns[start:]]
    return turns
