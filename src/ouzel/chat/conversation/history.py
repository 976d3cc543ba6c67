"""Puts a conversation in order, whatever the template. Agents resend theirs, so little is refused.

Afterwards at most one system message leads, a call's arguments are a mapping, and a turn with calls
is followed by one result for each, in the order of the calls. Any other result has no call.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from ouzel.chat.content import join_lines, paragraphs
from ouzel.chat.messages import Message, checked_messages, map_strings
from ouzel.errors import RequestError

_NO_RESULT = "[this call gave no result]"
_ARGUMENTS_DEPTH = 5  # in a list of messages


def ordered_history(messages: object) -> list[Message]:
    turns = [_turn(message, index) for index, message in enumerate(checked_messages(messages))]
    leading = list(takewhile(lambda turn: turn["role"] == "system", turns))
    if leading:
        content = paragraphs(turn["content"] for turn in leading)
        turns[: len(leading)] = [{**leading[0], "content": content}]

    groups: list[list[Message]] = []  # each is a turn, and the results that follow it
    for turn in turns:
        if groups and turn["role"] == "tool":
            _group_for_result(groups).append(turn)
        elif groups and turn["role"] == "assistant" and _is_unfinished(groups[-1][-1]):
            groups[-1] = [_merged(groups[-1][0], turn)]
        else:
            groups.append([turn])
    return [
        turn
        for first, *results in groups
        for turn in (first, *_answers(first.get("tool_calls", []), results))
    ]


def _merged(first: Message, second: Message) -> Message:
    """Join two assistant's messages that the model wrote as one turn."""
    merged = first | second | {"content": join_lines([first["content"], second["content"]])}
    if "reasoning_content" in merged:
        thoughts = (turn.get("reasoning_content", "") for turn in (first, second))
        merged["reasoning_content"] = join_lines(thoughts)
    if "tool_calls" in merged:
        merged["tool_calls"] = first.get("tool_calls", []) + second.get("tool_calls", [])
    return merged


def _group_for_result(groups: list[list[Message]]) -> list[Message]:
    """The last group, or the one before the last system messages if its calls lack a result."""
    caller = next((group for group in reversed(groups) if group[0]["role"] != "system"), groups[-1])
    return caller if len(caller) <= len(caller[0].get("tool_calls", ())) else groups[-1]


def _is_unfinished(turn: Message) -> bool:
    """Whether it is an assistant's turn whose calls have no results yet, or that only reasons."""
    only_reasons = bool(turn.get("reasoning_content")) and not turn["content"]
    return turn["role"] == "assistant" and ("tool_calls" in turn or only_reasons)


def _turn(message: Message, index: int) -> Message:
    turn = dict(message)
    if turn["role"] == "developer":
        turn["role"] = "system"
    if (calls := turn.pop("tool_calls", None)) and turn["role"] == "assistant":
        if not isinstance(calls, list | tuple) or not all(isinstance(c, Mapping) for c in calls):
            raise RequestError(
                f"messages[{index}].tool_calls must be a list of calls, "
                'such as {"id": ..., "function": {"name": ..., "arguments": ...}}'
            )
        turn["tool_calls"] = [_call(call) for call in calls]
    return turn


def _call(call: Mapping[str, Any]) -> dict[str, Any]:
    given = call["function"] if isinstance(call.get("function"), Mapping) else call
    name = given.get("name")
    function = {
        "name": name if isinstance(name, str) and name else "unknown",
        "arguments": _arguments(given.get("arguments")),
    }
    return {"id": call.get("id") or "", "type": "function", "function": function}


def _arguments(given: object) -> dict[str, Any]:
    text = given if isinstance(given, str) else json.dumps(map_strings(str, given))
    if text.strip() in ("", "null"):
        return {}
    with suppress(ValueError, RecursionError):
        parsed = map_strings(str, json.loads(text, strict=False), _ARGUMENTS_DEPTH)
        if isinstance(parsed, dict):
            return parsed
    return {"malformed_arguments": text}  # often a call that `max_tokens` cut short


def _answers(calls: list[dict[str, Any]], results: list[Message]) -> list[Message]:
    """The results in the order of their calls. Templates show no ids, so only order pairs them."""
    waiting: dict[str, list[int]] = {}
    for place, call in enumerate(calls):
        waiting.setdefault(str(call["id"]), []).append(place)
    matched: dict[int, Message] = {}
    strays = []
    for result in results:
        if places := waiting.get(str(result.get("tool_call_id"))):
            matched[places.pop(0)] = result
        else:
            strays.append(result)

    spare, missing = iter(strays), {"role": "tool", "content": _NO_RESULT}
    answers = [
        {"name": call["function"]["name"]}
        | (matched.get(place) or next(spare, missing))
        | {"tool_call_id": call["id"]}
        for place, call in enumerate(calls)
    ]
    return [*answers, *spare]
