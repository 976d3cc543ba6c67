"""The two options for reasoning, `think` and `reasoning_effort`, and how they combine."""

from typing import TYPE_CHECKING

from ouzel.errors import RequestError, quote
from ouzel.options import get_caller, spell

if TYPE_CHECKING:
    from ouzel.chat.format import Reasoning
    from ouzel.chat.template import ChatTemplate
    from ouzel.chat.tools import ToolConfig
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
        cause = f"{_spell_switch(think)} contradicts {spell('reasoning_effort', effort)}"
        raise RequestError(f"{cause}; drop one")
    return is_on if think is None else think


def is_effort_unused(request: "Request", template: "ChatTemplate") -> bool:
    """Whether a request names a level of effort to a model that can only turn thinking on."""
    if not (request.effort and request.think and template.has_thinking_switch):
        return False
    given = request.template_variables | template.thinking_variables(True, request.effort)
    return "reasoning_effort" not in given or "reasoning_effort" not in template.all_sources


def is_reasoning_forced_off(
    request: "Request", tools: "ToolConfig", template: "ChatTemplate"
) -> bool:
    """Whether guided decoding keeps a model that has no switch for thinking from reasoning.

    It can only if the whole answer is JSON or calls. In free text, a model whose reasoning is
    closed for it may reason in its answer instead, as LFM2.5 does.
    """
    is_enforced = tools.has_schema or tools.is_required
    return is_enforced and request.think is False and not template.has_thinking_switch


def refuse_unstoppable(request: "Request", style: "Reasoning | None") -> None:
    """Refuse to turn thinking off on a model without a switch that would reason all the same.

    The server only logs a notice, because agents turn thinking off without their user's say.
    """
    if request.think is False and style and style.is_compulsory and get_caller() != "server":
        given = _spell_switch(False)
        if request.effort in _WITHOUT_THINKING:
            given = spell("reasoning_effort", request.effort)
        cause = f"this model always reasons, so it cannot follow {given}"
        raise RequestError(f"{cause}; leave that out, or enforce the answer with a schema")


def _spell_switch(think: bool) -> str:
    as_flag = "--think" if think else "--no-think"
    return spell("think", think) if get_caller() == "python" else as_flag
