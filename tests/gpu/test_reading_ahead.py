"""The embeddings of the next tokens, and of their n-grams, are read before their step begins."""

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
FORESEEN_BYTES = 4 * (16 + 2 * 8)  # of a token: its embedding, and its rows of the first table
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


def test_rows_that_were_foreseen_are_not_sent_for_again(program):
    def sent(upcoming):
        driver = Driver(program)
        state = driver.state()
        driver.step([(span := state.span(TOKENS[:10], outputs=1))._replace(upcoming=upcoming)])
        state.commit(span)
        before = driver.backend.counters()
        driver.step([state.span(TOKENS[10:20], outputs=1)])
        return driver.backend.counters().since(before).to_gpu_bytes

    assert sent([]) - sent(TOKENS[10:20]) == 10 * FORESEEN_BYTES


def test_a_drawn_token_is_sent_for_at_once_and_another_may_follow_in_its_place(program):
    def follow(offset):
        driver = Driver(program)
        state, backend = driver.state(), driver.backend
        for tokens in (TOKENS[:5], TOKENS[5:6]):
            span = state.span(tokens, outputs=1)
            driver.arrange(len(tokens), 1)
            (row,) = backend.run_holding([span], ignore)
            state.commit(span)
        token = (row.draw(find_kernels(), native.Filters(1, 0, 1, 0), 0, 0) + offset) % 40
        before = backend.counters()
        logits = driver.step([state.span([token], outputs=1)])
        assert_same_bits(logits, Driver(program).logits([*TOKENS[:6], token])[-1:])
        return backend.counters().since(before).to_gpu_bytes

    assert follow(20) - follow(0) == FORESEEN_BYTES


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
