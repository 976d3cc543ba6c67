"""Whatever the model and the step, neither the GPU's budget nor RAM's is passed."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel import BudgetError
from ouzel.memory import PAGE_POSITIONS, SMALLEST_STEP, make_plan
from ouzel.memory.gpu_plan import make_gpu_plan, needs_beside_gpu, needs_on_gpu
from ouzel.memory.inventory import place_bytes
from tests.memory.test_plan import MIB, any_needs, any_steps

LONGEST = 100_000
seeded = settings(derandomize=True, max_examples=100)
any_spare = st.one_of(st.integers(0, 30 * MIB), st.integers(0, 4000 * MIB))


def split(needs):
    return needs_beside_gpu(needs), needs_on_gpu(needs.inventory, needs.activation_bytes, 50 * MIB)


@st.composite
def any_plans(draw):
    ram, gpu = split(draw(any_needs()))
    ram_plan = make_plan(ram, ram.smallest_budget(512) + draw(any_spare), None, LONGEST)
    return make_gpu_plan(ram_plan, gpu, gpu.smallest_budget(512) + draw(any_spare), None, LONGEST)


def slots_bytes(plan, slots):
    return sum(n * size for n, size in zip(slots, plan.needs.inventory.expert_counts, strict=True))


@seeded
@given(any_plans(), any_steps, st.floats(0, 1), st.integers(0, 9 * MIB))
def test_a_layout_keeps_both_budgets(plan, step, share, borrowed_bytes):
    positions = int(share * plan.context)
    kv_bytes = plan.needs.kv_bytes(positions)
    if (layout := plan.layout(step, kv_bytes, borrowed_bytes)) is None:
        return
    places = [place_bytes(tile) for tile in plan.needs.inventory.tiles]
    below = len(places) - layout.resident_tiles
    ring_bytes = 4 * max(places)
    on_gpu = (
        50 * MIB + layout.activation_bytes + kv_bytes + sum(places[below:])
        + ring_bytes * (below > 0) + slots_bytes(plan, layout.slots)
    )  # fmt: skip
    in_ram = (
        plan.needs.fixed_bytes + 4 * step.logit_rows * plan.needs.vocabulary + borrowed_bytes
        + 128 * (positions - positions % PAGE_POSITIONS) + sum(places[: layout.pinned_tiles])
        + ring_bytes + slots_bytes(plan, layout.pinned_slots)
    )  # fmt: skip
    assert on_gpu <= plan.gpu.budget_bytes
    assert in_ram <= plan.budget_bytes
    assert 0 <= layout.pinned_tiles <= below  # no tile is in both
    counts = plan.needs.inventory.expert_counts.values()
    for count, *tiers in zip(counts, layout.slots, layout.pinned_slots, strict=True):
        assert min(count, 2) <= min(tiers) <= max(tiers) <= count
    assert sum(plan.spending(layout, kv_bytes)) <= plan.budget_bytes
    assert sum(plan.gpu.spending(layout, kv_bytes)) == on_gpu


@seeded
@given(any_plans())
def test_the_whole_context_can_be_reached_in_the_smallest_steps(plan):
    kv_bytes = plan.needs.kv_bytes(plan.context)
    assert plan.context >= 512
    assert plan.spare_bytes(kv_bytes, 0) >= 0
    assert plan.layout(SMALLEST_STEP, kv_bytes) is not None


@seeded
@given(any_needs())
def test_a_refusal_names_the_gpus_flag_and_a_budget_that_works(needs):
    ram, gpu = split(needs)
    ram_plan = make_plan(ram, ram.smallest_budget(512), None, LONGEST)
    with pytest.raises(BudgetError) as refusal:
        make_gpu_plan(ram_plan, gpu, 1, None, LONGEST)
    named = int(re.search(r'gpu_memory="(\d+)MiB"$', str(refusal.value))[1]) * MIB
    assert make_gpu_plan(ram_plan, gpu, named, None, LONGEST).context >= 512
