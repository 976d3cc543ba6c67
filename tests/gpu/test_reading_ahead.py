"""The embeddings of the next tokens, and of their n-grams, are read before their step begins."""

import time

import numpy as np
import pytest

import ouzel
from ouzel import _native as native
from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.samples import Samples
from ouzel.graph import NgramHash, ops, record
from ouzel.kernels import find_kernels
from tests.driving import Driver, assert_same_bits, ignore
from tests.families import folders
from tests.families.qwen4_exp import FLASH_NEXT

TOKENS = list(range(3, 33))
PAUSES = (0.01, 0.1, 5)  # in seconds, for reads that nothing waits for
HASHES = [NgramHash((7919 * n, 104729, 1299709), (0, 97), (97, 89), 0) for n in (1, 3)]


@pytest.fixture(params=[1, 2], ids=["one table", "two"])
def program(request, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "gpu", gpu)
    samples = Samples(tmp_path / "samples")
    tables = [samples.floats(samples.normal(186, 8)) for _ in range(request.param)]
    embeddings = samples.floats(samples.normal(40, 16))
    head = samples.floats(samples.normal(40, 16 + 16 * request.param))

    def forward(tokens):
        hashed = [ops.hash_ngrams(tokens, [t], by) for t, by in zip(tables, HASHES, strict=False)]
        rows = ops.join(ops.embed(tokens, embeddings), *map(ops.embed_ngrams, hashed))
        return ops.matmul(ops.output_rows(rows), head)

    program = record(forward)
    samples.save()
    return program


@pytest.mark.parametrize(
    "upcoming",
    [TOKENS[10:20], TOKENS[10:14], TOKENS[10:], [*TOKENS[10:15], 1, 1], [1] * 10, [1, 40]],
    ids=["right", "fewer", "more", "partly right", "wrong", "no token"],
)
def test_no_bit_depends_on_the_guess(program, upcoming):
    expected, driver = Driver(program).logits(TOKENS), Driver(program)
    state = driver.state()
    for start in (0, 10, 20):
        span = state.span(TOKENS[start : start + 10], outputs=10)
        logits = driver.step([span._replace(upcoming=upcoming)])
        assert_same_bits(logits, expected[start : start + 10])
        state.commit(span)


def after_a_chunk(program, upcoming, pause):
    """What the second chunk costs."""
    driver = Driver(program)
    state = driver.state()
    driver.step([(span := state.span(TOKENS[:10], outputs=1))._replace(upcoming=upcoming)])
    state.commit(span)
    return cost(program, driver, state, TOKENS[10:20], pause)


def after_a_draw(program, offset, pause):
    """What the step of the drawn token costs, or of another. Without an offset, none is drawn."""
    driver = Driver(program)
    state = driver.state()
    row = hold_a_row(driver, state)
    token = row.fetch().argmax() if offset is None else draw(row) + offset
    return cost(program, driver, state, [int(token) % 40], pause)


def hold_a_row(driver, state):
    for tokens in (TOKENS[:5], TOKENS[5:6]):
        span = state.span(tokens, outputs=1)
        driver.arrange(len(tokens), 1)
        (row,) = driver.backend.run_holding([span], ignore)
        state.commit(span)
    return row


def draw(row):
    return row.draw(find_kernels(), native.Filters(0, 0, 1, 0), 0, 0)


def cost(program, driver, state, tokens, pause):
    time.sleep(pause)
    before = driver.backend.counters()
    logits = driver.step([state.span(tokens, outputs=1)])
    spent = driver.backend.counters().since(before)
    assert_same_bits(logits, Driver(program).logits([*state.tokens, *tokens])[-1:])
    return spent.disk_bytes, spent.to_gpu_bytes


@pytest.mark.parametrize(
    ("measure", "none", "right", "wrong"),
    [(after_a_chunk, [], TOKENS[10:20], [1] * 10), (after_a_draw, None, 0, 20)],
)
def test_only_a_wrong_guess_adds_reads_to_the_next_step(program, measure, none, right, wrong):
    disk_bytes, link_bytes = measure(program, none, 0)
    assert measure(program, right, PAUSES[0]) == (disk_bytes, link_bytes)
    costs = (measure(program, wrong, pause) for pause in PAUSES)
    assert any(disk > disk_bytes and link == link_bytes for disk, link in costs)


@pytest.mark.parametrize("program", [1], indirect=True)  # a second table is not read ahead
@pytest.mark.parametrize("is_drawn", [False, True])
def test_a_right_guess_leaves_its_step_nothing_to_read(program, tmp_path, is_drawn):
    path = tmp_path / "samples"
    contents = path.read_bytes()

    def is_right_on_a_blank_file(pause):
        path.write_bytes(contents)
        driver, tokens = Driver(program), TOKENS[10:20]
        state = driver.state()
        if is_drawn:
            tokens = [draw(hold_a_row(driver, state))]
        else:
            driver.step([(span := state.span(TOKENS[:10], outputs=1))._replace(upcoming=tokens)])
            state.commit(span)
        expected = Driver(program).logits([*state.tokens, *tokens])[-1:]
        time.sleep(pause)
        with path.open("r+b") as file:
            file.write(bytes(len(contents)))
        return np.array_equal(driver.step([state.span(tokens, outputs=1)]), expected)

    assert any(map(is_right_on_a_blank_file, PAUSES))


def test_a_read_that_failed_ahead_is_tried_again(program, tmp_path):
    driver, path = Driver(program), tmp_path / "samples"
    state = driver.state()
    row, contents = hold_a_row(driver, state), path.read_bytes()
    path.write_bytes(b"")
    token = draw(row)
    time.sleep(PAUSES[1])
    path.write_bytes(contents)
    cost(program, driver, state, [token], PAUSES[0])


def test_rows_that_take_several_reads_and_several_batches_arrive_whole(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "gpu", gpu)
    samples = Samples(tmp_path / "samples")
    values = samples.normal(7, 70_001)  # 60 of these rows fill a batch
    table, one = samples.floats(values), samples.floats(samples.normal(7, 1))

    def forward(tokens):
        ops.matmul(ops.embed(tokens, one), one)  # a program needs a trunk
        return ops.output_rows(ops.embed(tokens, table))

    program = record(forward)
    samples.save()
    tokens = np.random.default_rng(0).integers(7, size=64).tolist()
    assert_same_bits(Driver(program).logits(tokens), values[tokens])


@pytest.mark.slow
def test_the_engine_names_each_next_chunk(gpu, monkeypatch, tmp_path):
    spans, run = [], CudaBackend.run
    monkeypatch.setattr(
        CudaBackend, "run", lambda b, own, *rest: spans.extend(own) or run(b, own, *rest)
    )
    monkeypatch.setattr("ouzel.engine.scheduler.Scheduler.fit", lambda _, rows, *__: min(rows, 8))
    with ouzel.load(folders.write_published(tmp_path, FLASH_NEXT), device="cuda") as model:
        model.generate(TOKENS, max_tokens=1)
    assert len(spans) > 1
    assert [span.upcoming for span in spans] == [*(span.tokens for span in spans[1:]), []]
