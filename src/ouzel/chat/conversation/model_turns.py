"""Gemma's model turns, in which text, calls and results follow each other until the answer.

Its templates write a turn's text after the results and then close the turn, which leaves the model
nowhere to go on. So the text travels in the name of the first call, and `mend` puts it in front.
"""

import re
from typing import Any

from ouzel.chat.conversation.history import paragraphs
from ouzel.chat.messages import Message
from ouzel.tokenizer.special_tokens import sentinel

CALL_START = "<|tool_call>call:"

_RESULT_CLOSER = "<tool_response|>"
_REASONING_CLOSER = "<channel|>"
_FENCE = sentinel()
FENCED = f"{_FENCE}(.*?){_FENCE}"  # a pattern for the text that a name carries
_FENCED_TEXT = re.compile(f"({re.escape(CALL_START)}){FENCED}", re.DOTALL)


def embed_results(history: list[Message]) -> list[Message]:
    """Move each call's result into the turn that made it."""
    turns: list[Message] = []
    remaining = iter(history)
    for turn in remaining:
        if calls := turn.get("tool_calls"):
            if turns and turns[-1]["role"] == "assistant" and "tool_calls" not in turns[-1]:
                turn = turn | {"content": paragraphs([turns.pop()["content"], turn["content"]])}
            turn = with_results(turn, [next(remaining) for _ in calls])
        turns.append(turn)
    return turns


def with_results(turn: Message, results: list[Message]) -> Message:
    first, *others = turn["tool_calls"]
    first = carrying(first, turn["content"].rpartition(_REASONING_CLOSER)[2])
    responses = [
        {"name": call["function"]["name"], "response": result["content"]}
        for call, result in zip(turn["tool_calls"], results, strict=True)
    ]
    return turn | {"content": "", "tool_calls": [first, *others], "tool_responses": responses}


def carrying(call: dict[str, Any], text: str) -> dict[str, Any]:
    if not (text := text.strip()):
        return call
    name = f"{_FENCE}{text}{_FENCE}{call['function']['name']}"
    return call | {"function": call["function"] | {"name": name}}


def mend(prompt: str) -> str:
    """After results the model's turn goes on, and it is closed before anyone else's opens."""
    prompt = _FENCED_TEXT.sub(r"\2\1", prompt)
    prompt = prompt.replace(f"{_RESULT_CLOSER}<|turn>model\n", _RESULT_CLOSER)
    return prompt.replace(f"{_RESULT_CLOSER}<|turn>", f"{_RESULT_CLOSER}<turn|>\n<|turn>")
