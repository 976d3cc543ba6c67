"""Kimi K2: a section of calls, in which each call's id stands for its name."""

from collections.abc import Iterator
from itertools import count

from ouzel.chat.calls.cursor import CLOSE, OPEN
from ouzel.chat.calls.sections import CALL, SECTION_END, SEPARATOR, Section
from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.messages import Message

_SPECIAL_TOKENS = {
    OPEN: "<|tool_calls_section_begin|>",
    CALL: "<|tool_call_begin|>",
    SEPARATOR: "<|tool_call_argument_begin|>",
    CLOSE: "<|tool_call_end|>",
    SECTION_END: "<|tool_calls_section_end|>",
}
_ID = "functions.{name}:{number}"


def _with_numbered_calls(history: list[Message]) -> Iterator[Message]:
    """Kimi takes a call's id for its name, and imitates any other id that it is shown."""
    numbers, waiting = count(), list[str]()
    for turn in history:
        if calls := turn.get("tool_calls"):
            waiting = [_ID.format(name=c["function"]["name"], number=next(numbers)) for c in calls]
            turn = turn | {"tool_calls": [c | {"id": waiting[at]} for at, c in enumerate(calls)]}
        elif turn["role"] == "tool" and waiting:
            turn = turn | {"tool_call_id": waiting.pop(0)}
        yield turn


KIMI = ChatFormat(
    name="kimi",
    stops=("<|im_end|>",),
    signs=("<|im_middle|>", _SPECIAL_TOKENS[OPEN]),
    reasoning=THINK._replace(is_optional=True),
    spare_stops=("[EOS]",),
    turns=("<|im_system|>", "<|im_user|>"),
    calls=Section(_SPECIAL_TOKENS, _ID + SEPARATOR + "{arguments}").syntax(),
    rewrite_calls=_with_numbered_calls,
    sampling={"kimi_k2": Sampling({"temperature": 1}, without_thinking={"temperature": 0.6})},
    true_families={"deepseek_v3": "kimi_k2"},
)

FORMATS = (KIMI,)
