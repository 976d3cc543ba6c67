"""A sequence whose reader has fallen behind gives up its place, and later goes on unchanged."""

import pytest

import ouzel
from ouzel.engine.speculation.ngrams import Ngrams
from ouzel.engine.speculation.speculator import Speculator
from ouzel.llm.request import Request
from tests import tiny
from tests.families import FAMILIES, folders

PROMPT = tiny.random_tokens(90)
SAMPLED = {"max_tokens": 60, "temperature": 2, "seed": 7, "ignore_eos": True}
DIGITS = {"type": "string", "pattern": "^([0-4][a-z]){40}$"}


@pytest.fixture(scope="module", params=["granite", "gemma4-moe", "qwen3_5-moe"])
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    if request.param == "granite":
        return tiny.write_gguf(folder / "tiny.gguf", ["Q8_0"], layers=1)
    return folders.write_text_only(folder, FAMILIES[request.param])


def submit(model, prompt=PROMPT, schema=None, **options):
    request = Request(prompt=prompt, schema=schema, options=SAMPLED | options)
    return model.submit(model.prepare(request))


def finish(model, sequence):
    for _ in range(2000):
        if sequence.is_over:
            return [
                (piece.token, piece.text, piece.finish_reason) for piece in sequence.output.pieces
            ]
        model.step()
    raise AssertionError("it is kept waiting")


@pytest.mark.parametrize("keeps_state", [True, False], ids=["state kept", "state dropped"])
@pytest.mark.parametrize("kind", ["penalties", "grammar", "drafts"])
def test_a_paused_sequence_resumes_with_the_same_tokens(path, monkeypatch, kind, keeps_state):
    asked = {
        "penalties": {"frequency_penalty": 0.5},
        "grammar": {"schema": DIGITS},
        "drafts": {"logit_bias": {5: 100, 6: 100}, "temperature": 50},
    }[kind]
    if kind == "drafts":  # whatever they cost
        monkeypatch.setattr(Speculator, "_best_count", lambda _, rows, *rest: len(rows))
        monkeypatch.setattr(Ngrams, "chances", lambda _, most: [1] * min(most, 3))
        monkeypatch.setattr(Ngrams, "draft", lambda _, count: [5] * count)
    with ouzel.load(path, speculate="off") as model:
        expected = finish(model, submit(model, **asked))
    with ouzel.load(path, speculate="ngrams" if kind == "drafts" else "off") as model:
        sequence = submit(model, **asked)
        while not sequence.is_over:
            for _ in range(3):
                model.step()
            sequence.is_paused, count = True, len(sequence.output.pieces)
            finish(model, submit(model, [1], max_tokens=1))
            assert (sequence.is_running, len(sequence.output.pieces)) == (False, count)
            model.engine.core.scheduler.cache.evict(lambda: keeps_state)
            sequence.is_paused = False
        assert finish(model, sequence) == expected
    assert kind != "drafts" or 0 < sequence.accepted_tokens < sequence.drafted_tokens


@pytest.mark.parametrize("path", ["granite"], indirect=True)
def test_paused_sequences_leave_all_the_room_to_others(path, smallest_budget):
    with ouzel.load(path, memory=smallest_budget(path)) as model:
        long = tiny.random_tokens(model.context - 60, seed=1)
        expected = finish(model, submit(model, long))
        running, waiting = submit(model, long), submit(model, long)
        while not running.output.pieces:
            model.step()
        running.is_paused = waiting.is_paused = True
        assert len(finish(model, submit(model, long[::-1]))) == 60
        running.is_paused = waiting.is_paused = False
        assert finish(model, running) == finish(model, waiting) == expected


def test_a_pause_costs_no_rows_and_no_writes_beside_another_answer_to_its_prompt(path, tmp_path):
    with ouzel.load(path, speculate="off", prompt_cache=tmp_path) as model:
        sequence = submit(model)
        for _ in range(50):
            model.step()
        sequence.is_paused, files = True, set(tmp_path.rglob("*"))
        model.step()
        assert set(tmp_path.rglob("*")) == files
        finish(model, submit(model, seed=8, max_tokens=2))
        sequence.is_paused = False
        model.engine.core.scheduler.admission.admit()
        state = model.engine.core.scheduler.admission.running[sequence]
        assert len(state.tokens) == len(sequence.tokens) - 1
