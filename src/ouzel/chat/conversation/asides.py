"""A system message inside a loop of calls, for a template that has no place for one.

As the user's text it would count as a new question, and the template would drop the loop's
reasoning. Qwen's do not count a turn that looks like a tool's result. So it is dressed as one for
the template, and `undress` takes that off in the prompt.
"""

from ouzel.chat.messages import Message
from ouzel.tokenizer.special_tokens import sentinel

_FENCE = sentinel()
_START, _END = f"<tool_response>{_FENCE}", f"{_FENCE}</tool_response>"


def as_aside(turn: Message) -> Message:
    return turn | {"role": "user", "content": _START + turn["content"].strip() + _END}


def undress(prompt: str) -> str:
    return prompt.replace(_START, "").replace(_END, "")
