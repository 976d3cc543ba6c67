"""Sequences that share the engine, stepped by hand."""

from types import SimpleNamespace

import pytest

import ouzel
from ouzel.backends.cpu import CpuBackend
from ouzel.engine import chunked_prefill
from ouzel.llm.request import Request
from tests import tiny

SAMPLED = {"temperature": 2, "seed": 7, "ignore_eos": True}


def submit(model, prompt, **options):
    request = Request.from_keywords(prompt, SAMPLED | options)
    return model.submit(model.prepare(request))


def finish(model, sequences):
    """Gives which of them ran in each step."""
    steps = []
    while not all(sequence.is_over for sequence in sequences):
        model.step()
        steps.append([sequence.is_running for sequence in sequences])
    return steps


@pytest.fixture(scope="module")
def thin_gguf(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("thin") / "tiny.gguf", ["Q8_0"], layers=1)


@pytest.fixture
def slow_steps(monkeypatch):
    """By the engine's clock. It lists the rows of each step that was finished."""
    clock, finished, run = [0], [], CpuBackend.run

    def half_a_second_a_row(backend, spans, logits, progress, picks):
        rows = sum(len(span.tokens) for span in spans)
        for tenth in range(1, 11):
            clock[0] += rows / 20
            progress(tenth / 10)
        run(backend, spans, logits, progress, picks)
        finished.append(rows)

    monkeypatch.setattr(CpuBackend, "run", half_a_second_a_row)
    monkeypatch.setattr(chunked_prefill, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    return finished


def test_no_memory_is_set_aside_for_an_answer_that_may_fill_the_context(thin_gguf, smallest_budget):
    with ouzel.load(thin_gguf, memory=smallest_budget(thin_gguf, context=5000)) as model:
        sequences = [submit(model, [seed] * 9, max_tokens=32_000) for seed in range(4)]
        model.step()
        assert [len(sequence.output.pieces) for sequence in sequences] == [1] * 4


def test_when_room_runs_out_the_newest_waits_and_still_gives_its_own_answer(
    thin_gguf, smallest_budget
):
    prompts = [tiny.random_tokens(30, seed) for seed in range(2)]
    with ouzel.load(thin_gguf, memory=smallest_budget(thin_gguf, context=1500)) as model:
        length = model.context * 2 // 3
        sequences = [submit(model, prompt, max_tokens=length) for prompt in prompts]
        steps = finish(model, sequences)
    assert steps[0] == [True, True]
    assert [True, False] in steps
    with ouzel.load(thin_gguf) as model:
        alone = model.generate(prompts[1], max_tokens=length, **SAMPLED)
    assert [piece.token for piece in sequences[1].output.pieces] == alone.tokens


def test_concurrent_sequences_share_their_reads(tmp_path, smallest_budget):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32"])

    def disk_bytes(count):
        with ouzel.load(path, memory=smallest_budget(path)) as model:
            finish(model, [submit(model, [seed], max_tokens=20) for seed in range(count)])
            return model.engine.counters().disk_bytes

    assert disk_bytes(8) < 4 * disk_bytes(1)


def test_a_step_stops_for_a_prompt_that_nobody_wants_and_its_neighbour_goes_on(
    thin_gguf, slow_steps
):
    with ouzel.load(thin_gguf) as model:
        expected = model.generate([5], max_tokens=4, **SAMPLED).tokens
        staying = submit(model, [5], max_tokens=4)
        leaving = submit(model, tiny.random_tokens(4000), progress=lambda *_: 1 / 0)
        model.step()
        assert (leaving.is_over, len(staying.output.pieces)) == (True, 0)
        finish(model, [staying])
    assert [piece.token for piece in staying.output.pieces] == expected


@pytest.mark.parametrize("lengths", [[1500], [60] * 20], ids=["a long prompt", "many short ones"])
def test_a_step_that_would_take_too_long_is_started_again_shorter(thin_gguf, slow_steps, lengths):
    with ouzel.load(thin_gguf) as model:
        prompts = [tiny.random_tokens(length, seed) for seed, length in enumerate(lengths)]
        sequences = [submit(model, prompt, max_tokens=1) for prompt in prompts]
        for _ in range(10):
            model.step()
    assert all(sequence.is_over for sequence in sequences)
    assert (max(slow_steps), sum(slow_steps)) == (pytest.approx(240, abs=1), sum(lengths))


def test_a_long_prompt_goes_on_while_shorter_ones_keep_coming(thin_gguf):
    with ouzel.load(thin_gguf) as model:
        long, others = submit(model, tiny.random_tokens(2000), max_tokens=1), []
        for seed in range(1, 10):
            others.append(submit(model, tiny.random_tokens(600, seed), max_tokens=1))
            model.step()
    assert (long.is_over, others[0].is_over) == (True, True)
