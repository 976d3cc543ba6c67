"""The two options for reasoning, `think` and `reasoning_effort`, and how they combine."""

from typing import TYPE_CHECKING

from ouzel.errors import RequestError, quote
from ouzel.options import get_caller, spell

if TYPE_CHECKING:
    from ouzel.chat.template import ChatTemplate
    from ouzel.llm.request import Request

_WITHOUT_THINKING = ("none", "minimal")
EFFORTS = (*_WITHOUT_THINKING, "low", "medium", "high", "xhigh", "max")


def should_think(think: bool | None, effort: object) -> bool | None:
    """Whether to reason. An effort decides that too, and `think` must not contradict it."""
    if effort is None:
        return think
    if not isinstance(effort, str) or effort not in EFFORTS:
        listed = f"{', '.join(EFFORTS[:-1])} or {EFFORTS[-1]}"
        raise RequestError(f"reasoning_effort must be {listed}, not {quote(effort)}")
    is_on = effort not in _WITHOUT_THINKING
    if think in (True, False) and think != is_on:
        as_flag = "--think" if think else "--no-think"
        switch = spell("think", think) if get_caller() == "python" else as_flag
        raise RequestError(f"{switch} contradicts {spell('reasoning_effort', effort)}; drop one")
    return is_on if think is None else think


def is_effort_unused(request: "Request", template: "ChatTemplate") -> bool:
    """Whether a request names a level of effort to a model that can only turn thinking on."""
    if not (request.effort and request.think and template.has_thinking_switch):
        return False
    given = request.template_variables | template.thinking_variables(True, request.effort)
    return "reasoning_effort" not in given or "reasoning_effort" not in template.all_sources
