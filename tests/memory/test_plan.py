import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel import BudgetError, RequestError
from ouzel.formats import WEIGHT_TYPES, StoredTensor
from ouzel.memory import Inventory, Needs, StepSize, make_plan
from ouzel.memory.inventory import place_bytes
from ouzel.sizes import parse_size

MIB = 1 << 20
seeded = settings(derandomize=True, max_examples=200)


@st.composite
def any_needs(draw):
    tiles = [
        StoredTensor("tile", WEIGHT_TYPES["F32"], (rows, 256), None, 0)
        for rows in draw(st.lists(st.integers(1, 2048), min_size=1, max_size=40))
    ]
    pools = draw(
        st.dictionaries(
            st.integers(1, 999).map(lambda n: n * 4096), st.integers(1, 300), max_size=3
        )
    )
    page_bytes = [draw(st.integers(1, 30)) << 16, *(draw(st.integers(0, 99)) << 16 for _ in "ab")]
    window = draw(st.integers(1, 2000)) if page_bytes[1] else 0
    row_bytes = draw(st.integers(1, 100_000))
    return Needs(
        Inventory(tuple(tiles), pools, {}, tuple(page_bytes), window, False),
        lambda rows, outputs: (rows + outputs) * row_bytes,
        vocabulary=draw(st.integers(1, 300_000)),
        fixed_bytes=draw(st.integers(0, 200 * MIB)),
        loading_bytes=draw(st.integers(0, 400 * MIB)),
    )


any_steps = st.builds(StepSize, st.integers(1, 4096), st.integers(0, 64), st.integers(0, 4))


def plan_with(needs, spare_bytes):
    return make_plan(needs, needs.smallest_budget(512) + spare_bytes, None, 100_000)


def total_bytes(needs, layout, step, kv_bytes):
    inventory = needs.inventory
    places = [place_bytes(tile) for tile in inventory.tiles]
    ring = 4 * max(places) if layout.resident_tiles < len(places) else 0
    slots = sum(n * size for n, size in zip(layout.slots, inventory.expert_counts, strict=True))
    return (
        needs.fixed_bytes + layout.activation_bytes + 4 * step.logit_rows * needs.vocabulary
        + kv_bytes + sum(places[: layout.resident_tiles]) + ring + slots
    )  # fmt: skip


@seeded
@given(
    any_needs(),
    st.integers(0, 2000 * MIB),
    any_steps,
    st.integers(0, 200 * MIB),
    st.integers(0, 9 * MIB),
)
def test_no_layout_passes_the_budget(needs, spare, step, kv_bytes, borrowed):
    plan = plan_with(needs, spare)
    if layout := plan.layout(step, kv_bytes, borrowed):
        assert total_bytes(needs, layout, step, kv_bytes) + borrowed <= plan.budget_bytes
        for slots, count in zip(layout.slots, needs.inventory.expert_counts.values(), strict=True):
            assert 1 <= slots <= count


@seeded
@given(any_needs(), st.integers(0, 2000 * MIB))
def test_the_whole_context_can_be_reached(needs, spare):
    plan = plan_with(needs, spare)
    assert needs.kv_bytes(plan.context) <= plan.most_kv_bytes
    assert plan.layout(StepSize(64, 1, 1), plan.most_kv_bytes) is not None
    if plan.context < 100_000:
        with pytest.raises(BudgetError):
            make_plan(needs, plan.budget_bytes, plan.context + 1, 100_000)


@seeded
@given(any_needs(), st.integers(0, 200 * MIB), any_steps)
def test_the_trunk_comes_before_experts(needs, spare, step):
    plan = plan_with(needs, spare)
    layout = plan.layout(step, needs.kv_bytes(512))
    if layout and not plan.holds_trunk(layout):
        assert max(layout.slots, default=0) <= 2


@seeded
@given(any_needs())
def test_a_model_that_fits_is_resident(needs):
    plan = plan_with(needs, needs.inventory.trunk_bytes[-1] + needs.inventory.expert_bytes)
    assert plan.holds_everything(plan.layout(StepSize(1, 1, 1), needs.kv_bytes(1)))


@seeded
@given(any_needs(), st.none() | st.integers(1, 100_000))
def test_the_budget_that_a_refusal_names_works_and_is_the_smallest(needs, context):
    with pytest.raises(BudgetError) as refusal:
        make_plan(needs, 1000, context, 100_000)
    named = parse_size(re.search(r' memory="(\w+)"$', str(refusal.value))[1])
    assert named == refusal.value.smallest_bytes >= needs.loading_bytes
    assert make_plan(needs, named, context, 100_000).context >= (context or 512)
    with pytest.raises(BudgetError):
        make_plan(needs, named - 3 * MIB, context, 100_000)  # the margin, and rounding


@settings(seeded, max_examples=1)
@given(any_needs())
def test_a_context_beyond_the_models_is_refused(needs):
    with pytest.raises(RequestError, match="more than this model's 4096"):
        make_plan(needs, 1 << 40, 4097, 4096)
