"""Continuing the assistant's last turn: the prompt then ends where that turn's text does."""

from typing import Literal, NamedTuple

from ouzel.chat.messages import Message
from ouzel.errors import RequestError, quote
from ouzel.tokenizer.special_tokens import sentinel

Field = Literal["content", "reasoning_content"]

_CUT = sentinel()


class Ending(NamedTuple):
    """How a prompt ends: inside a field of the last turn, or else after that turn."""

    continued: Field | None = None
    opens_turn: bool = True


def choose_ending(last: Message, add_generation_prompt: object, continues: object) -> Ending:
    """The last two are the arguments of those names in transformers, or None if not given."""
    if add_generation_prompt not in (True, False, None):
        shown = quote(add_generation_prompt)
        raise RequestError(f"add_generation_prompt must be true or false, not {shown}")
    if continues not in (True, False, None, "content", "reasoning_content"):
        raise RequestError(f"continue_final_message must be true or false, not {quote(continues)}")
    is_open = last["role"] == "assistant" and "tool_calls" not in last
    if continues and add_generation_prompt:
        raise RequestError("continue_final_message contradicts add_generation_prompt; drop one")
    if continues and not is_open:
        raise RequestError(
            "continue_final_message needs a last message of the assistant's, without calls; "
            "add one, or leave the field out"
        )
    if not is_open or add_generation_prompt or continues is False:
        return Ending(None, opens_turn=add_generation_prompt is not False)
    is_reasoning = last.get("reasoning_content") and not last["content"] and continues != "content"
    if is_reasoning or continues == "reasoning_content":
        return Ending("reasoning_content", opens_turn=False)
    return Ending("content", opens_turn=False)


def with_cut_mark(turn: Message, field: Field) -> Message:
    """The space after the mark shows whether the template trims the text."""
    return turn | {field: f"{turn.get(field, '')}{_CUT} "}


def cut_at_mark(prompt: str) -> str | None:
    """None if the template left the marked text out."""
    before, mark, after = prompt.rpartition(_CUT)
    if not mark or _CUT in before:
        return None
    return before if after.startswith(" ") else before.rstrip()
