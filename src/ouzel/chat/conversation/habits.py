"""What a family's templates need beyond what samples can show, for turns that call tools."""

import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from ouzel.chat.calls.sections import KIMI_ID
from ouzel.chat.conversation.model_turns import FENCED, carrying
from ouzel.chat.messages import Message
from ouzel.tokenizer.dialects import SyntaxName

_HARMONY_CALL = re.compile(rf"(<\|start\|>assistant to=functions\.){FENCED}", re.DOTALL)
_HARMONY_PREAMBLE = r"<|start|>assistant<|channel|>commentary<|message|>\2<|end|>\1"
_UNOPENED_RESULTS = re.compile("(?<=<｜end▁of▁sentence｜>)\n?(?=<｜tool▁output▁begin｜>)")


class Habit(NamedTuple):
    rewrite: Callable[[list[Message]], Iterator[Message]] = iter  # an ordered history
    mend: Callable[[str], str] = str  # the prompt


def _with_numbered_calls(history: list[Message]) -> Iterator[Message]:
    """Kimi takes a call's id for its name, and imitates any other id that it is shown."""
    numbers, waiting = count(), list[str]()
    for turn in history:
        if calls := turn.get("tool_calls"):
            waiting = [
                KIMI_ID.format(name=c["function"]["name"], number=next(numbers)) for c in calls
            ]
            turn = turn | {"tool_calls": [c | {"id": waiting[at]} for at, c in enumerate(calls)]}
        elif turn["role"] == "tool" and waiting:
            turn = turn | {"tool_call_id": waiting.pop(0)}
        yield turn


def _with_single_calls(history: list[Message]) -> Iterator[Message]:
    """gpt-oss's template writes one call a turn, and would take the turn's text for reasoning."""
    remaining = iter(history)
    for turn in remaining:
        if "tool_calls" not in turn:
            yield turn
            continue
        first, *others = turn["tool_calls"]
        yield turn | {"content": "", "tool_calls": [carrying(first, turn["content"])]}
        yield next(remaining)
        for call in others:
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
            yield next(remaining)


def _with_preambles(prompt: str) -> str:
    """The header of a result repeats the name of its call, and with it the text."""
    return re.sub(FENCED, "", _HARMONY_CALL.sub(_HARMONY_PREAMBLE, prompt), flags=re.DOTALL)


def _with_opened_results(prompt: str) -> str:
    """The first templates of DeepSeek V3 and R1 open only the first group of results."""
    return _UNOPENED_RESULTS.sub("<｜tool▁outputs▁begin｜>", prompt)


HABITS: dict[SyntaxName, Habit] = {
    "deepseek-v3": Habit(mend=_with_opened_results),
    "harmony": Habit(_with_single_calls, _with_preambles),
    "kimi": Habit(_with_numbered_calls),
}
