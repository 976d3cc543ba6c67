"""The CPU takes tasks from a GPU that keeps it waiting, and small work is never offloaded."""

import numpy as np
import pytest

from tests.offload.programs import Programs, seeds


def product(make):
    """Streamed tiles are offloaded one by one, so this is one."""
    rows, matrix = make.pick(257, 319), make.matrix(make.pick("Q4_K", "AFFINE4/F16"), 555, 768)
    return make.product(make.normal(rows, 768), matrix), [[rows]], {"tiles": make.pick(None, 0)}


def experts(make):
    rows, up, down = 333, make.stack("Q4_0", 5, 256, 256), make.stack("Q6_K", 5, 256, 256)
    program = make.experts(make.normal(rows, 256) / 16, make.normal(rows, 5), 2, up, up, down)
    return program, [[rows]], {"slots": make.pick(None, 1, 2)}


def attention(make):
    """The short span stays on the CPU, and the long one takes several launches."""
    queries, keys, values = make.normal(903, 3 * 60), make.normal(903, 60), make.normal(903, 60)
    program = make.attention(queries, keys, values, 60, 0.5, make.pick(None, 500), make.normal(3))
    return program, [[3, 900]], {}


@seeds(quick=1, total=4)
@pytest.mark.parametrize("build", [product, experts, attention])
def test_the_bits_are_the_same_whichever_side_does_a_task(helper, tmp_path, build, seed):
    """Who is first depends on the system's scheduler. A real GPU may always be."""
    program, steps, options = build(Programs(tmp_path, seed))
    totals, offload = np.zeros(3), helper.start(400_000 if build is attention else 2 << 20, False)
    for _ in range(30):
        _, (counts,) = helper.compare(
            program, steps, offload=offload, threads=1 + seed % 3, **options
        )
        gpu_tasks, claimed_tasks, declined_tasks = totals = totals + counts[:3]
        if has_met := gpu_tasks and (claimed_tasks or not helper.gpu.facts.is_software):
            break
    assert has_met
    assert declined_tasks == 0


def test_a_hazard_gives_the_cpus_bits_while_it_claims(helper, tmp_path):
    make = Programs(tmp_path)
    program = make.product(make.normal(300, 768) * 1e-39, make.matrix("Q8_0", 555, 768))
    _, (counts,) = helper.compare(program, [[300]], offload=helper.start(is_alone=False))
    assert counts.claimed_tasks + counts.declined_tasks > counts.gpu_tasks == 0


@pytest.mark.slow
def test_latent_attention_of_a_long_span_beside_a_short_one(helper, tmp_path):
    make, offload = Programs(tmp_path), helper.start(is_alone=False)
    queries, entries = make.normal(233, 32 * 64), make.normal(233, 64)
    program = make.latent_attention(queries, entries, value_size=64, scale=0.2)
    _, (counts,) = helper.compare(program, [[3, 230]], offload=offload)
    assert counts.gpu_tasks > counts.declined_tasks == 0


@pytest.mark.parametrize(("rows", "outputs"), [(300, 16), (4, 30_000)])
def test_little_work_and_few_rows_stay_on_the_cpu(helper, tmp_path, rows, outputs):
    make = Programs(tmp_path)
    program = make.product(make.normal(rows, 1024), make.matrix("IQ1_S", outputs, 1024))
    _, (counts,) = helper.compare(program, [[rows]], offload=helper.start(is_alone=False))
    assert not any(counts)
