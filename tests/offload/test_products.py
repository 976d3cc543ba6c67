"""The GPU's products of the trunk."""

import pytest

from ouzel.graph import ops
from ouzel.memory import inventory
from tests.offload.comparing import modes, total_rows
from tests.offload.programs import FORMS, Programs, column_unit, seeds

ROWS = (1, 2, 3, 5, 31, 63, 64, 65, 129)
OUTPUTS = (1, 3, 15, 16, 17, 63, 64, 65, 83, 200)


def every_mode(quick):
    names = ("integers-in-place", "integers-with-mirrors", "floats-in-place", "floats-with-mirrors")
    slow = [name for name in names if name != quick]
    return pytest.mark.parametrize("helper", modes(quick, slow=slow), indirect=True)


def random_columns(make, *forms):
    unit = max(map(column_unit, forms))
    return unit * make.random.randint(1, 768 // unit if unit > 32 else 13)


@every_mode(quick="integers-in-place")
@seeds(quick=1, total=3)
@pytest.mark.parametrize("form", FORMS)
def test_every_weight_type_at_awkward_sizes(helper, tmp_path, form, seed):
    """A resident tile is interleaved, but for its last few rows, and a streamed one is not."""
    make = Programs(tmp_path, f"{form} {seed}")
    steps, columns = [[make.pick(*ROWS)], [make.pick(*ROWS[:5])]], random_columns(make, form)
    matrix = make.matrix(form, make.pick(*OUTPUTS) if seed else 35, columns)
    program = make.product(make.normal(total_rows(steps), columns), matrix)
    for tiles in (None, 0):
        helper.check(program, steps, tiles=tiles)


@every_mode(quick="integers-with-mirrors")
@seeds(quick=4, total=20)
def test_matrices_of_mixed_types_that_share_an_input_and_have_many_tiles(
    helper, tmp_path, monkeypatch, seed
):
    """MLX's 4-bit types take their input in another order. The small lane holds few tiles."""
    make = Programs(tmp_path, seed)
    monkeypatch.setattr(inventory, "_TILE_BYTES", make.pick(4096, 30_000))
    forms = [make.pick(*FORMS), "AFFINE4/F16", make.pick(*FORMS), make.pick("F16", *FORMS)]
    steps, columns = [[make.pick(*ROWS), make.pick(0, 1, 70)]], random_columns(make, *forms)
    matrices = [make.matrix(form, make.pick(*OUTPUTS), columns) for form in forms]
    program = make.product(make.normal(total_rows(steps), columns), *matrices)
    helper.check(program, steps, make.pick(200_000, 1 << 20), tiles=make.pick(None, 0, 3))


@seeds(quick=2, total=10)
def test_a_matrix_for_each_head(helper, tmp_path, seed):
    make = Programs(tmp_path, seed)
    form, heads, rows = make.pick(*FORMS), make.pick(2, 3, 7), make.pick(*ROWS)
    size, outputs = column_unit(form) * make.pick(1, 2), make.pick(*OUTPUTS[:8])
    stack = make.stack(form, heads, outputs, size)
    matrices = [stack[head] for head in range(heads)]
    program = make.record(lambda x: ops.head_matmul(x, matrices), make.normal(rows, heads * size))
    helper.check(program, [[rows]], make.pick(200_000, 1 << 20), tiles=make.pick(None, 0, 1))


def test_more_rows_than_one_job_takes(helper, tmp_path):
    make = Programs(tmp_path)
    helper.check(make.product(make.normal(2100, 32), make.matrix("Q4_0", 5, 32)), [[2100]])


@pytest.mark.slow
def test_rows_of_weights_that_are_interleaved_in_parts(helper, tmp_path):
    make = Programs(tmp_path)
    helper.check(make.product(make.normal(5, 16384), make.matrix("Q6_K", 33, 16384)), [[5]])


@pytest.mark.parametrize(("form", "lane_bytes"), [("BF16", 1 << 20), ("Q8_0", 20_000)])
def test_floats_and_what_no_lane_holds_stay_on_the_cpu(helper, tmp_path, form, lane_bytes):
    make = Programs(tmp_path)
    program = make.product(make.normal(70, 256), make.matrix(form, 83, 256))
    _, (counts,) = helper.compare(program, [[70]], offload=helper.start(lane_bytes))
    assert not any(counts)
