"""Routed experts on the GPU."""

import pytest

from ouzel.graph import Gating
from tests.offload.comparing import total_rows
from tests.offload.programs import FORMS, Programs, column_unit, seeds

GATINGS = ("silu", "gelu", Gating("silu", gate_limit=0.7, limit=0.9, offset=1, sharpness=1.702))
LAYOUTS = ("apart", "halves", "alternating", "no gate")  # of the gate and the up projection


def random_experts(make, layout, rows, count):
    gate_form, up_form, down_form = (make.pick(*FORMS) for _ in range(3))
    if layout == "apart" and make.pick(False, True):
        gate_form, up_form = make.random.sample(["AFFINE4/F16", "Q5_1"], 2)  # two forms of input
    width = max(map(column_unit, [gate_form, up_form])) * make.pick(1, 1, 2)
    hidden = column_unit(down_form) * make.pick(1, 2 if column_unit(down_form) > 64 else 9)
    bias_type = None if layout == "halves" else make.pick(None, "F32", "BF16")

    is_double = layout in ("halves", "alternating")
    gate, up = None, make.stack(up_form, count, hidden * (1 + is_double), width, bias_type)
    if layout == "apart":
        gate = make.stack(gate_form, count, hidden, width, bias_type)
    elif layout == "halves":
        gate, up = up.halves()
    down = make.stack(down_form, count, width, hidden, bias_type)
    x, scores = make.normal(rows, width) / 16, make.normal(rows, count)
    gating = "relu" if layout == "no gate" else make.pick(*GATINGS)
    return make.experts(x, scores, make.pick(1, min(2, count)), gate, up, down, gating)


@seeds(quick=1, total=6)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_experts_of_any_types_with_any_number_of_slots(helper, tmp_path, layout, seed):
    """The first step meets experts as they lie in the file, and the second has some interleaved."""
    make = Programs(tmp_path, f"{layout} {seed}")
    steps = [[make.pick(1, 7, 33)], [make.pick(2, 31), make.pick(0, 3)]]
    program = random_experts(make, layout, total_rows(steps), make.pick(1, 3, 5))
    helper.check(program, steps, make.pick(2 << 20, 8 << 20), slots=make.pick(None, 1, 2))


@pytest.mark.parametrize("slots", [None, 1, 2])
@pytest.mark.parametrize("lane_bytes", [120_000, 1 << 20])
def test_an_expert_with_more_picks_than_a_job_takes(helper, tmp_path, lane_bytes, slots):
    """Each row adds three results, whose order shows in the bits."""
    make = Programs(tmp_path)
    gate, up = (make.stack(form, 7, 32, 64) for form in ("Q4_0", "MXFP4"))
    scores = make.normal(400, 7)
    scores[:, 2] += 3
    scores[:, 4] -= 30
    program = make.experts(make.normal(400, 64), scores, 3, gate, up, make.stack("Q8_0", 7, 64, 32))
    helper.check(program, [[270], [130]], lane_bytes, slots=slots)


@pytest.mark.parametrize(("form", "lane_bytes"), [("F16", 1 << 20), ("Q8_0", 30_000)])
def test_floats_and_what_no_lane_holds_stay_on_the_cpu(helper, tmp_path, form, lane_bytes):
    make = Programs(tmp_path)
    up, down = make.stack("Q4_0", 3, 64, 64), make.stack(form, 3, 64, 64)
    program = make.experts(make.normal(40, 64), make.normal(40, 3), 2, up, up, down)
    _, (counts,) = helper.compare(program, [[40]], offload=helper.start(lane_bytes))
    assert not any(counts)
