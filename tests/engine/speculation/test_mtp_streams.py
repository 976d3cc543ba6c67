"""Qwen3.8-Flash-Next's multi-token head. transformers drops it, so llama.cpp is the oracle."""

import shutil

import pytest

import ouzel
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.estimates import DraftCostModel
from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests.driving import Driver, assert_close, assert_same_bits
from tests.engine.speculation.test_mtp import (
    KNOWN,
    PUBLISHED_EPSILON,
    SAMPLED,
    head_logits,
    logits_by_llama_cpp,
    write,
)
from tests.families import llama_cpp
from tests.families.checks import FLOAT32_ERROR, drive
from tests.families.qwen4_exp import FLASH_NEXT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    changes = {"rms_norm_eps": PUBLISHED_EPSILON, "indexer_compress_ratio": 4, "indexer_budget": 20}
    changes["ple_embed_dim"] = FLASH_NEXT.text_config["hidden_size"]  # as llama.cpp requires
    return write(FLASH_NEXT, tmp_path_factory.mktemp("head"), **changes)


def converted(peer, folder, path, *options):
    path.parent.mkdir(exist_ok=True)
    copy = shutil.copytree(folder, path.with_name("source"), dirs_exist_ok=True)
    return llama_cpp.convert(peer, copy, ["--raw-config", *options]).rename(path)


@pytest.fixture(scope="module")
def whole(folder, peer, tmp_path_factory):
    return converted(peer, folder, tmp_path_factory.mktemp("whole") / "tiny.gguf")


def test_the_head_matches_llama_cpp(folder, whole, peer, tmp_path):
    """Its drafts start at position 62, where a row sees only 5 of its 15 blocks."""
    expected = logits_by_llama_cpp(whole, peer, tmp_path)
    for path in (whole, folder):
        assert_close(head_logits(path, threads=None), expected, FLOAT32_ERROR)
        assert_close(actual := head_logits(path), expected, FLOAT32_ERROR)
        assert_same_bits(head_logits(path, chunk=1, slots=2, threads=3), actual)


def test_the_models_own_logits_keep_their_bits_even_when_streamed(folder):
    program = record_model(open_checkpoint(folder), uses_mtp=True).program
    driver = Driver(program, float32_kv=True, tiles=0, slots=2)
    assert_same_bits(driver.logits(KNOWN, chunk=9), drive(folder).logits(KNOWN))


def test_a_head_in_its_own_file_drafts_the_same(folder, whole, peer, tmp_path, monkeypatch):
    path = converted(peer, folder, tmp_path / "F32" / "tiny.gguf", "--no-mtp")
    with pytest.raises(ouzel.ModelError, match="has no multi-token head; put its mtp-"):
        ouzel.load(path, speculate="head")
    converted(peer, folder, tmp_path / "MTP" / "mtp-tiny.gguf", "--mtp")
    with ouzel.load(path, speculate="off") as model:
        expected = model.generate(KNOWN, **SAMPLED)
    text, guess, drafts = KNOWN + expected.tokens, Sampler.guess, {path: {}, whole: {}}

    def often_right(sampler, logits, position):  # a random head knows nothing of its model
        drafts[source].setdefault(position, logits.copy())
        return text[position] if position % 4 else guess(sampler, logits, position)

    monkeypatch.setattr(Sampler, "guess", often_right)
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)
    for source in drafts:
        with ouzel.load(source, speculate="head") as model:
            answer = model.generate(KNOWN, **SAMPLED)
        assert answer.logprobs == expected.logprobs
        assert 20 < answer.stats.accepted_tokens < answer.stats.drafted_tokens
    assert drafts[path].keys() == drafts[whole].keys()
    for position, logits in drafts[whole].items():
        assert_same_bits(drafts[path][position], logits)
