from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.formats import WEIGHT_TYPES, StoredTensor
from ouzel.memory import Inventory, Needs, StepSize, make_plan
from ouzel.memory.costs import MOST_SEQUENCES, best_count, step_cost

MIB = 1 << 20


def gemma_in(budget_bytes):
    """In round numbers."""
    tiles = (StoredTensor("tile", WEIGHT_TYPES["F32"], (512, 1024), None, 0),) * 750
    inventory = Inventory(tiles, {3 * MIB: 3840}, {}, (MIB, 0, 0), 0, False, picked_share=1 / 16)
    needs = Needs(inventory, lambda rows, _: rows * 150_000, 262_144, 150 * MIB)
    return make_plan(needs, budget_bytes, None, 4096)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(300, 20_000), st.integers(1, 2000), st.floats(1, 3000))
def test_the_best_count_fits_or_is_one(budget_mib, state_mib, rows_each):
    plan = gemma_in(budget_mib * MIB)
    count = best_count(plan, state_mib * MIB, 0, rows_each)
    assert 1 <= count <= MOST_SEQUENCES
    assert count == 1 or plan.layout(StepSize(count, count, count), count * state_mib * MIB)


def test_streaming_takes_what_fits_and_long_prompts_only_fill_a_step():
    assert 64 <= best_count(gemma_in(4096 * MIB), 35 * MIB, 0, 4) < 4096 / 35
    assert 4 <= best_count(gemma_in(4096 * MIB), 110 * MIB, 0, 500) <= 9


def test_state_does_not_push_a_resident_model_out():
    plan = gemma_in(14_500 * MIB)
    count = best_count(plan, 10 * MIB, 0, 4)
    assert plan.holds_everything(plan.layout(StepSize(4 * count, count, count), count * 10 * MIB))


def test_a_second_row_costs_more_where_it_has_to_be_read():
    def ratio(plan):
        layout = plan.layout(StepSize(1, 1, 1), 0)
        return step_cost(plan, layout, 2) / step_cost(plan, layout, 1)

    assert 1 < ratio(gemma_in(16_000 * MIB)) < 1.5 < ratio(gemma_in(2048 * MIB)) < 2
