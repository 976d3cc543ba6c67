"""Template workarounds: ways to get text through a template that would drop or misplace it."""

from typing import Any

from ouzel.chat.calls.syntax import as_json
from ouzel.chat.messages import Message
from ouzel.tokenizer.special_tokens import sentinel

_FENCE, _DISGUISE, _CUT = sentinel(), sentinel(), sentinel()
_START, _END = f"<tool_response>{_DISGUISE}", f"{_DISGUISE}</tool_response>"

CARRIED = f"{_FENCE}(.*?){_FENCE}"  # a pattern for the text that `carrying` has put into a name


def carrying(call: dict[str, Any], text: str) -> dict[str, Any]:
    """The call, with a turn's text hidden in its name. The format's `repair_prompt` moves it."""
    if not (text := text.strip()):
        return call
    return _changed(call, name=f"{_FENCE}{text}{_FENCE}{call['function']['name']}")


def disguised_as_result(turn: Message) -> Message:
    """A system message inside a loop of calls, for a template that has no place for one.

    As the user's text it would count as a new question, and the template would drop the loop's
    reasoning. Qwen's templates do not count a turn that looks like a tool's result.
    """
    return turn | {"role": "user", "content": _START + turn["content"].strip() + _END}


def without_disguises(prompt: str) -> str:
    return prompt.replace(_START, "").replace(_END, "")


def with_text_arguments(turn: Message) -> Message:
    """For a template that wants each call's arguments as a string of JSON, as OpenAI has them."""
    if "tool_calls" not in turn:
        return turn
    calls = [_changed(c, arguments=as_json(c["function"]["arguments"])) for c in turn["tool_calls"]]
    return turn | {"tool_calls": calls}


def with_cut_mark(turn: Message, field: str) -> Message:
    """Mark the end of a field, to cut the prompt there. The space shows if the template trims."""
    return turn | {field: f"{turn.get(field, '')}{_CUT} "}


def cut_at_mark(prompt: str) -> str | None:
    """The prompt up to the mark of `with_cut_mark`, or None if the template left that out."""
    before, mark, after = prompt.rpartition(_CUT)
    if not mark or _CUT in before:
        return None
    return before if after.startswith(" ") else before.rstrip()


def _changed(call: dict[str, Any], **fields: str) -> dict[str, Any]:
    return call | {"function": call["function"] | fields}
