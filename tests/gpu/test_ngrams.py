"""A prompt's next chunk has its rows of n-grams read while this one computes."""

import pytest

import ouzel
from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.samples import Samples
from ouzel.graph import NgramHash, ops, record
from tests.driving import Driver, assert_same_bits
from tests.families import folders
from tests.families.qwen4_exp import FLASH_NEXT

TOKENS = list(range(3, 33))
HASHES = [NgramHash((7919 * n, 104729, 1299709), (0, 97), (97, 89), 0) for n in (1, 3)]


@pytest.fixture(params=[1, 2], ids=["one table", "two"])
def program(request, gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(Driver, "gpu", gpu)
    samples = Samples(tmp_path / "samples")
    tables = [samples.floats(samples.normal(186, 8)) for _ in range(request.param)]
    head = samples.floats(samples.normal(40, 16 * request.param))

    def forward(tokens):
        hashed = [ops.hash_ngrams(tokens, [t], by) for t, by in zip(tables, HASHES, strict=False)]
        return ops.matmul(ops.output_rows(ops.join(*map(ops.embed_ngrams, hashed))), head)

    program = record(forward)
    samples.save()
    return program


@pytest.mark.parametrize(
    "upcoming",
    [TOKENS[10:20], TOKENS[10:14], TOKENS[10:], [*TOKENS[10:15], 1, 1], [1] * 10],
    ids=["right", "fewer", "more", "partly right", "wrong"],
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

    assert sent([]) - sent(TOKENS[10:20]) == 10 * 2 * 8 * 4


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
