"""Ways to get text through a template that would drop or misplace it, for mending afterwards."""

from typing import Any

from ouzel.chat.messages import Message
from ouzel.tokenizer.special_tokens import sentinel

_FENCE = sentinel()
_START, _END = f"<tool_response>{_FENCE}", f"{_FENCE}</tool_response>"

CARRIED = f"{_FENCE}(.*?){_FENCE}"  # a pattern for the text that `carrying` has put into a name


def carrying(call: dict[str, Any], text: str) -> dict[str, Any]:
    """The call, with a turn's text hidden in its name. The format's `repair_prompt` moves it."""
    if not (text := text.strip()):
        return call
    name = f"{_FENCE}{text}{_FENCE}{call['function']['name']}"
    return call | {"function": call["function"] | {"name": name}}


def disguised_as_result(turn: Message) -> Message:
    """A system message inside a loop of calls, for a template that has no place for one.

    As the user's text it would count as a new question, and the template would drop the loop's
    reasoning. Qwen's templates do not count a turn that looks like a tool's result.
    """
    return turn | {"role": "user", "content": _START + turn["content"].strip() + _END}


def without_disguises(prompt: str) -> str:
    return prompt.replace(_START, "").replace(_END, "")
