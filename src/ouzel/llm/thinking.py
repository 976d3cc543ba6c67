"""The two options for reasoning, `think` and `reasoning_effort`, and how they combine."""

from typing import TYPE_CHECKING

from ouzel.errors import RequestError, quote
from ouzel.options import get_caller, spell

if TYPE_CHECKING:
    from ouzel.chat.format import ChatFormat
    from ouzel.chat.template import ChatTemplate
    from ouzel.chat.tools import ToolConfig
    from ouzel.llm.request import Request

_WITHOUT_THINKING = ("none", "minimal")
EFFORTS = (*_WITHOUT_THINKING, "low", "medium", "high", "xhigh", "max")


def thinks_at(setting: str | None) -> bool | None:
    """Whether a level of effort, or a type of thinking, turns thinking on."""
    return None if setting is None else setting not in (*_WITHOUT_THINKING, "disabled", "off")


def should_think(think: bool | None, effort: object) -> bool | None:
    """Whether to reason. An effort decides that too, and `think` must not contradict it."""
    if effort is None:
        return think
    if not isinstance(effort, str) or effort not in EFFORTS:
        listed = f"{', '.join(EFFORTS[:-1])} or {EFFORTS[-1]}"
        raise RequestError(f"reasoning_effort must be {listed}, not {quote(effort)}")
    is_on = thinks_at(effort)
    if think in (True, False) and think != is_on:
        cause = f"{_spell_switch(think)} contradicts {spell('reasoning_effort', effort)}"
        raise RequestError(f"{cause}; drop one")
    return is_on if think is None else think


def is_effort_unused(request: "Request", template: "ChatTemplate") -> bool:
    """Whether a request names a level of effort to a model that can only turn thinking on."""
    if not (request.effort and request.think and template.has_thinking_switch):
        return False
    given = request.template_variables | template.thinking_variables(True, request.effort)
    return given.keys().isdisjoint(template.effort_variables)


def is_reasoning_forced_off(
    request: "Request", tools: "ToolConfig", template: "ChatTemplate"
) -> bool:
    """Whether guided decoding keeps a model that has no switch for thinking from reasoning.

    It can only if the whole answer is JSON or calls. In free text, a model whose reasoning is
    closed for it may reason in its answer instead, as LFM2.5 does.
    """
    is_enforced = tools.has_schema or tools.is_required
    return is_enforced and request.think is False and not template.has_thinking_switch


def refuse_unstoppable(request: "Request", template: "ChatTemplate", format: "ChatFormat") -> None:
    """Refuse a request that turns thinking off, if the model would reason all the same.

    The server only logs a notice, because agents turn thinking off without their user's say.
    """
    if request.think is False and get_caller() != "server":
        remedy = "leave that out, or enforce the answer with a schema"
        require_stoppable(template, format, spell_off(request.effort), remedy)


def require_stoppable(
    template: "ChatTemplate", format: "ChatFormat", option: str, remedy: str
) -> None:
    """Refuse an `option` that turns thinking off, for a model that always reasons."""
    if format.reasoning and format.reasoning.is_compulsory and not template.has_thinking_switch:
        raise RequestError(f"this model always reasons, so it cannot follow {option}; {remedy}")


def spell_off(effort: str | None) -> str:
    """The option that has turned thinking off, as its user wrote it."""
    is_effort = effort in _WITHOUT_THINKING
    return spell("reasoning_effort", effort) if is_effort else _spell_switch(False)


def _spell_switch(think: bool) -> str:
    as_flag = "--think" if think else "--no-think"
    return spell("think", think) if get_caller() == "python" else as_flag
