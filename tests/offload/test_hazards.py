"""Numbers on which GPUs differ from a CPU are left to the CPU, and no others are."""

from contextlib import closing

import numpy as np
import pytest

from ouzel.formats import WEIGHT_TYPES
from tests import tiny
from tests.driving import Driver, assert_same_bits
from tests.offload.comparing import run_steps
from tests.offload.programs import FORMS, Programs

HAZARDS = {"subnormal": 1e-40, "tiny": 1e-20, "huge": 1e30, "infinite": np.inf, "nan": np.nan}
HALF_SCALED = [form for form in FORMS if form in WEIGHT_TYPES and "FP4" not in form]
PLANAR = [form for form in FORMS if form.startswith("AFFINE")]
# All have scales, and those that are named for a type of float have offsets of it too.
FLOAT_PLANES = [(form, 0) for form in PLANAR]
FLOAT_PLANES += [(form, 1) for form in PLANAR if form.split("/")[1] in WEIGHT_TYPES]

every_hazard = pytest.mark.parametrize("hazard", HAZARDS.values(), ids=HAZARDS)


def check_partly_declined(helper, program, rows, **options):
    _, (counts,) = helper.compare(program, [[rows]], **options)
    assert counts.declined_tasks > 0
    assert counts.gpu_tasks > 0


def blocks_of(make, matrix):
    """[rows, blocks, bytes]"""
    return make.bytes_of(matrix).reshape(matrix.shape[0], -1, matrix.type.block_bytes)


@every_hazard
def test_an_input_of_a_product(helper, tmp_path, hazard):
    make = Programs(tmp_path)
    x = make.normal(300, 64)
    x[299, 32:] *= hazard
    check_partly_declined(helper, make.product(x, make.matrix("Q4_1", 19, 64)), 300)


@every_hazard
def test_an_input_of_experts(helper, tmp_path, hazard):
    make = Programs(tmp_path)
    x, scores, up = make.normal(20, 32), make.normal(20, 5), make.stack("Q8_0", 5, 32, 32)
    x[7] *= hazard
    check_partly_declined(helper, make.experts(x, scores, 2, up, up, up), 20)


@pytest.mark.parametrize("form", HALF_SCALED)
def test_a_float16_scale_is_declined_only_if_it_is_not_finite(helper, tmp_path, form):
    def scaled(*scales):
        make = Programs(tmp_path)
        matrix = make.matrix(form, 260, 256)
        for row, scale in enumerate(scales):
            tiny.write_scales(form, blocks_of(make, matrix)[row], scale, scale)
        return make.product(make.normal(2, 256), matrix)

    helper.check(scaled(0, -0.0, 6e-8, -3e-5, 6.2e-5, 65504), [[2]])
    check_partly_declined(helper, scaled(np.inf, np.nan), 2)


@pytest.mark.parametrize(("form", "plane"), FLOAT_PLANES)
def test_a_scale_or_an_offset_in_a_plane(helper, tmp_path, form, plane):
    is_half = form.endswith("/F16")
    for hazard in [np.inf, np.nan] if is_half else HAZARDS.values():
        make = Programs(tmp_path)
        matrix = make.matrix(form, 260, 128)
        size = matrix.planes[plane].type.block_bytes
        bits = np.array([hazard], "<f2" if is_half else "<f4").view(np.uint8)[-size:]
        make.bytes_of(matrix.planes[plane])[:size] = bits
        check_partly_declined(helper, make.product(make.normal(2, 128), matrix), 2)


def with_power(make, form, exponent, code=None):
    """A product whose first block has this exponent, and perhaps one code throughout."""
    matrix = make.matrix(form, 260, 32)
    make.bytes_of(matrix.planes[0] if matrix.planes else matrix)[0] = exponent
    if code is not None:
        make.bytes_of(matrix)[0 if matrix.planes else 1 :][:16] = 17 * code
    return make.product(make.normal(2, 32), matrix)


@pytest.mark.parametrize("form", ["MXFP4", "FP4/F8_E8M0"])
class TestPowersOfTwo:
    @pytest.mark.parametrize("exponent", [0, 1, 2, 60, 200, 254, 255])
    def test_a_tiny_or_huge_one_is_declined(self, helper, tmp_path, form, exponent):
        program = with_power(Programs(tmp_path), form, exponent)
        if exponent == 0 and form != "MXFP4":  # which reads as zero
            helper.check(program, [[2]])
        else:
            check_partly_declined(helper, program, 2)

    @pytest.mark.parametrize("code", [0, 8], ids=["zeros", "negative-zeros"])
    def test_the_smallest_is_no_hazard_in_a_block_of_zeros(self, helper, tmp_path, form, code):
        helper.check(with_power(Programs(tmp_path), form, 0, code), [[2]])

    def test_the_largest_gives_the_cpus_bits_in_a_block_of_zeros(self, helper, tmp_path, form):
        _, (counts,) = helper.compare(with_power(Programs(tmp_path), form, 255, 0), [[2]])
        assert counts.gpu_tasks > 0


def test_blocks_of_zeros_and_a_wide_range_of_inputs_are_not_declined(helper, tmp_path):
    make = Programs(tmp_path)
    x = make.normal(17, 256) * np.logspace(-7, 9, 17)[:, None]
    x[3], x[:, 64:96] = 0, -0.0
    helper.check(make.product(x, make.matrix("Q2_K", 19, 256)), [[17]])


@every_hazard
@pytest.mark.parametrize("part", [0, 1, 2], ids=["query", "key", "value"])
def test_an_input_of_attention(helper, tmp_path, part, hazard):
    """It starts a page: on the CPU, a value that is not finite reaches its page's earlier rows."""
    make = Programs(tmp_path)
    inputs = [make.normal(100, 2 * 9) for _ in range(3)]
    inputs[part][64, 3] = hazard
    check_partly_declined(helper, make.attention(*inputs, 9, 0.5, 20), 100, float32_kv=True)


@pytest.mark.parametrize("hazard", [np.inf, np.nan])
def test_a_value_that_is_not_finite_is_never_blamed_on_the_gpu(helper, tmp_path, hazard):
    """Which earlier rows it reaches depends on how the CPU groups them. Each run checks another."""
    make = Programs(tmp_path)
    queries, keys, values = make.normal(20, 2), make.normal(20, 2), make.normal(20, 2)
    values[2::3] = hazard
    driver = Driver(make.attention(queries, keys, values, 2, 1), threads=1, float32_kv=True)
    with closing(driver.backend):
        driver.backend.set_offload(helper.start())
        for _ in range(40):
            (logits,) = run_steps(driver, [[3, 3, 3]])
            assert not np.isfinite(logits[2::3, :2]).any()


@pytest.mark.parametrize("scale", [1e-40, 1e-20, 1e20])
def test_the_scale_of_attention(helper, tmp_path, scale):
    make = Programs(tmp_path)
    program = make.attention(*(make.normal(40, 9) for _ in range(3)), 9, scale)
    _, (counts,) = helper.compare(program, [[40]])
    assert counts.declined_tasks > counts.gpu_tasks == 0


def test_subnormal_and_large_float16s_in_the_kv_cache_are_not_declined(helper, tmp_path):
    make = Programs(tmp_path)
    queries, keys, values = (make.normal(70, 9) for _ in range(3))
    keys[:, 0] *= 1e-6
    values[:, :3] *= [1e-7, 1e-5, 1e4]
    helper.check(make.attention(queries, keys, values, 9, 0.5), [[70]])


def test_sums_that_shrink_until_they_are_subnormal(helper, tmp_path):
    """Each page's scores are 20 above the last one's, and only the first has values."""
    make = Programs(tmp_path)
    queries, keys = np.ones((224, 1)), np.arange(224)[:, None] // 32 * 20.0
    program = make.attention(queries, keys, make.normal(224, 1) ** 2 * (keys == 0), 1, 1)
    logits, (counts,) = helper.compare(program, [[224]])
    assert ((logits > 0) & (logits < np.finfo(np.float32).tiny)).any()
    assert counts.gpu_tasks > 0
    assert counts.declined_tasks > 0


@every_hazard
@pytest.mark.parametrize("part", [0, 1], ids=["query", "entry"])
def test_an_input_of_latent_attention(helper, tmp_path, part, hazard):
    make = Programs(tmp_path)
    inputs = [make.normal(9, 3 * 5), make.normal(9, 5)]
    inputs[part][6, 3] = hazard
    program = make.latent_attention(*inputs, value_size=4, scale=0.5)
    check_partly_declined(helper, program, 9, float32_kv=True)


@pytest.mark.parametrize("float32_kv", [False, True])
@pytest.mark.parametrize("kind", ["full", "window", "latent"])
def test_stale_nans_in_the_unused_part_of_a_page_are_not_read(helper, tmp_path, kind, float32_kv):
    make, steps = Programs(tmp_path), [[17, 2], [18, 1]]
    inputs = [make.normal(38, 7) for _ in range(3)]
    if kind == "latent":
        program = make.latent_attention(*inputs[:2], value_size=7, scale=0.5)
    else:
        program = make.attention(*inputs, 7, 0.5, 40 if kind == "window" else None)
    clean, stale = (Driver(program, threads=1, float32_kv=float32_kv) for _ in range(2))
    commit, backend, offload, filled = stale.backend.commit_page, stale.backend, helper.start(), []

    def commit_nans(kind, page):
        commit(kind, page)
        np.asarray(backend.page_memory(kind, page))[:] = 255
        filled.append(page)

    backend.commit_page = commit_nans
    with closing(backend):
        backend.set_offload(offload)
        for actual, expected in zip(run_steps(stale, steps), run_steps(clean, steps), strict=True):
            assert_same_bits(actual, expected)
    gpu_tasks, _, declined_tasks, *_ = offload.counts()
    assert len(filled) >= 3
    assert gpu_tasks > declined_tasks == 0
