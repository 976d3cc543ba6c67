"""The multi-token head on the GPU."""

import pytest

import ouzel
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.estimates import DraftCostModel
from tests.driving import Driver, assert_close, assert_same_bits
from tests.engine.speculation import test_assistant
from tests.engine.speculation.test_mtp import KNOWN, head_logits, write
from tests.families import gemma4, qwen3_5
from tests.families.checks import FLOAT32_ERROR
from tests.families.qwen4_exp import FLASH_NEXT

pytestmark = pytest.mark.slow


@pytest.fixture(params=[qwen3_5.MOE, qwen3_5.DENSE, FLASH_NEXT], ids=["moe", "dense", "streams"])
def folder(request, tmp_path):
    return write(request.param, tmp_path)


def test_the_head_matches_the_reference_at_any_budget(folder, gpu, monkeypatch):
    monkeypatch.setattr(Driver, "gpu", gpu)
    actual = head_logits(folder)
    assert_close(actual, head_logits(folder, threads=None), FLOAT32_ERROR)
    assert_same_bits(head_logits(folder, chunk=9, slots=2), actual)


def test_gemmas_assistant_matches_the_reference_at_any_budget(tmp_path, gpu, monkeypatch):
    paths, count = test_assistant.write_both(tmp_path, gemma4.MOE), test_assistant.COUNTS[-1]
    monkeypatch.setattr(Driver, "gpu", gpu)
    actual = test_assistant.our_logits(*paths, count)
    assert_close(actual, test_assistant.our_logits(*paths, count, threads=None), FLOAT32_ERROR)
    assert_same_bits(test_assistant.our_logits(*paths, count, chunk=9, slots=2), actual)


def test_its_drafts_change_no_token(folder, gpu, monkeypatch):
    assert_drafts_change_no_token(folder, monkeypatch)


def test_the_assistants_drafts_change_no_token(tmp_path, gpu, monkeypatch):
    assert_drafts_change_no_token(test_assistant.write_both(tmp_path, gemma4.MOE)[0], monkeypatch)


def test_a_draft_is_drawn_on_the_gpu_as_from_its_logits(tmp_path, gpu, monkeypatch):
    folder, guess = write(qwen3_5.DENSE, tmp_path), Sampler.guess
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)

    def drafts(take):
        found = {}
        monkeypatch.setattr(
            Sampler, "guess", lambda s, own, at: found.setdefault(at, guess(s, take(own), at))
        )
        with ouzel.load(folder, device="cuda", speculate="head") as model:
            model.generate(KNOWN, max_tokens=6, temperature=1.5, seed=7, ignore_eos=True)
        return found

    held = drafts(lambda logits: logits)
    assert held
    assert held == drafts(lambda logits: logits.fetch())


def assert_drafts_change_no_token(folder, monkeypatch):
    options = {"max_tokens": 30, "temperature": 1.5, "seed": 7, "ignore_eos": True}
    with ouzel.load(folder, device="cuda", speculate="off") as model:
        known = KNOWN + model.generate(KNOWN, **options).tokens
    monkeypatch.setattr(Sampler, "guess", lambda _, logits, at: known[at] if at % 4 else 0)
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)
    with ouzel.load(folder, device="cuda", speculate="head") as model:
        answer = model.generate(KNOWN, **options)
    assert KNOWN + answer.tokens == known
    assert 5 < answer.stats.accepted_tokens < answer.stats.drafted_tokens
