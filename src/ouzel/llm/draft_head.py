"""Whether `--speculate auto` loads a model's draft head: only where its memory is to spare.

Whether a loaded head drafts is then up to the engine, which times it.
"""

from collections.abc import Callable
from contextlib import suppress

from ouzel.errors import BudgetError
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import AMPLE_ROWS, Plan, StepSize

_CONVERSATION_TOKENS = 16384  # whose KV cache is set aside when plans are compared
_KEPT_EXPERTS_SHARE = 0.95  # of those that a GPU would hold without the head
_TRIAL_BYTES = 128 << 20  # of RAM, to read the headers again and record a second program


def plan_with_head(
    model: WeightlessModel, plain: Plan, plan_for: Callable[[WeightlessModel], Plan]
) -> tuple[WeightlessModel, Plan] | None:
    """The model with its head and their plan, unless that plan is worse than the `plain` one."""
    spare_bytes = plain.most_kv_bytes - plain.needs.own_bytes(plain.needs.kv_bytes(plain.context))
    # Any head has some state, so a context that the budget limits would shrink.
    is_limited = plain.context != model.wanted_context
    if is_limited or spare_bytes < _TRIAL_BYTES or not (plain_share := _resident_share(plain)):
        return None
    with suppress(BudgetError):
        if drafting := model.with_head:
            plan = plan_for(drafting)
            keeps_experts = _resident_share(plan) >= _KEPT_EXPERTS_SHARE * plain_share
            if keeps_experts and plan.context == plain.context:
                return drafting, plan
    return None


def _resident_share(plan: Plan) -> float:
    """Of the experts, where they are computed. 0 if the trunk streams, or any weight is on disk."""
    needs = plan.needs
    kv_bytes = needs.kv_bytes(min(plan.context, _CONVERSATION_TOKENS))
    layout = plan.layout(StepSize(AMPLE_ROWS, 1, 1), kv_bytes)
    if not (layout and plan.holds_trunk(layout) and plan.holds_everything(layout)):
        return 0
    expert_bytes = needs.inventory.expert_bytes
    return needs.slots_bytes(layout.slots) / expert_bytes if expert_bytes else 1
