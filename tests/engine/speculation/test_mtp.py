"""Qwen3.5's multi-token head, against llama.cpp's, and against one of transformers' layers."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ouzel
from benchmarks.logits import compile_against_peer
from ouzel.engine.runner import last_row
from ouzel.engine.sampler import Sampler
from ouzel.engine.speculation.estimates import DraftCostModel
from ouzel.formats import open_checkpoint, read_floats
from ouzel.formats.weight_types import SAFETENSORS_TYPES
from ouzel.models import delta, record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits, ignore
from tests.families import folders, llama_cpp, qwen3_5
from tests.families.checks import FLOAT32_ERROR, drive

KNOWN, DRAFTED = tiny.random_tokens(62), tiny.random_tokens(4, 1)  # which cross into a new page
PUBLISHED_EPSILON = 1e-6  # the rms_norm_eps of Qwen3.5, Qwen3.6 and Qwen3-Next
SAMPLED = {"max_tokens": 60, "temperature": 1.5, "seed": 7, "ignore_eos": True, "logprobs": 1}


@pytest.fixture(scope="module", params=["MOE", "DENSE"])
def family(request):
    return getattr(qwen3_5, request.param)


@pytest.fixture(scope="module")
def folder(family, tmp_path_factory):
    """Its epsilon is so large that a norm with the wrong one shows."""
    return write(family, tmp_path_factory.mktemp("head"))


def write(family, parent, **changes):
    changes |= family.for_llama_cpp
    return folders.write_published(parent / "tiny", family, "float32", **changes)


def head_logits(path, chunk=62, **options):
    return draft_logits(
        record_model(open_checkpoint(path), uses_mtp=True).program, chunk, **options
    )


def draft_logits(program, chunk=62, known=KNOWN, drafted=DRAFTED, shares_kv=False, **options):
    driver = Driver(program, float32_kv=True, **options)
    state = driver.state()
    for start in range(0, len(known), chunk):
        driver.step([span := state.span(known[start : start + chunk], outputs=0)])
        state.commit(span)
    span = state.span(drafted, len(drafted), drafts=len(drafted) - 1)
    driver.arrange(1, 1)
    logits = np.empty((len(drafted), program.vocabulary), np.float32)
    for at in range(len(drafted)):
        row = last_row(span, drafted[: at + 1], shares_kv)
        driver.backend.draft([row], logits[at : at + 1], ignore)
    return logits


def logits_by_transformers(folder):
    """From its layer and norms. As in llama.cpp, the first token is paired with a row of zeros."""
    import torch

    whole = folders.load_in_transformers(folder)
    text, stored = whole.model.language_model, open_checkpoint(folder).tensors
    head = {n[4:]: torch.tensor(read_floats(t)) for n, t in stored.items() if n.startswith("mtp.")}
    layer = text.layers[-1]

    def norm(x, name):
        return torch.func.functional_call(text.norm, {"weight": head[f"{name}.weight"]}, x)

    with torch.no_grad():
        rows = text(torch.tensor([KNOWN])).last_hidden_state
        rows = torch.cat([torch.zeros_like(rows[:, :1]), rows], 1)
        layer.load_state_dict({name: head[f"layers.0.{name}"] for name in layer.state_dict()})
        for length in range(len(KNOWN) + 1, len(KNOWN + DRAFTED) + 1):
            embedded = text.embed_tokens(torch.tensor([(KNOWN + DRAFTED)[:length]]))
            both = [norm(embedded, "pre_fc_norm_embedding"), norm(rows, "pre_fc_norm_hidden")]
            x = torch.cat(both, -1) @ head["fc.weight"].T
            angles = text.rotary_emb(x, torch.arange(length).expand(3, 1, -1))
            mask = torch.full((1, 1, length, length), -torch.inf).triu(1)
            x = layer(x, position_embeddings=angles, attention_mask=mask)
            rows = torch.cat([rows, norm(x[:, -1:], "norm")], 1)
        return whole.lm_head(rows[0, -len(DRAFTED) :]).numpy()


def test_the_head_matches_transformers_layers(folder):
    expected = logits_by_transformers(folder)
    assert_close(head_logits(folder, threads=None), expected, FLOAT32_ERROR)
    assert_close(actual := head_logits(folder), expected, FLOAT32_ERROR)
    assert_same_bits(head_logits(folder, chunk=1, slots=2, threads=3), actual)


def logits_by_llama_cpp(path, peer, scratch):
    program = compile_against_peer(peer, Path(__file__).with_name("peer_drafts.cpp"), scratch)
    ids = " ".join(map(str, KNOWN + DRAFTED)).encode()
    run = subprocess.run([program, path, str(len(DRAFTED))], input=ids, capture_output=True)
    assert run.returncode == 0, run.stderr[-2000:]
    return np.frombuffer(run.stdout, np.float32).reshape(len(DRAFTED), -1)


@pytest.mark.slow
@pytest.mark.parametrize("layout", [[], ["--fuse-qkv"]], ids=["plain", "fused"])
def test_at_the_published_epsilon_the_head_matches_both_engines(family, peer, tmp_path, layout):
    folder = write(family, tmp_path, rms_norm_eps=PUBLISHED_EPSILON)
    path = llama_cpp.convert(peer, folder, layout)
    for expected in (logits_by_llama_cpp(path, peer, tmp_path), logits_by_transformers(folder)):
        assert_close(head_logits(path), expected, FLOAT32_ERROR)
        assert_close(head_logits(folder), expected, FLOAT32_ERROR)


@pytest.mark.slow
def test_at_another_epsilon_llama_cpp_differs_in_one_norm(
    family, folder, peer, tmp_path, monkeypatch
):
    """The delta rule scales queries and keys to unit length, with 1e-6 in transformers and vLLM.

    llama.cpp takes the model's rms_norm_eps there.
    """
    path = llama_cpp.convert(peer, folder, [])
    expected, theirs = logits_by_transformers(folder), logits_by_llama_cpp(path, peer, tmp_path)
    assert_close(head_logits(path), expected, FLOAT32_ERROR)
    assert np.abs(theirs - expected).max() > FLOAT32_ERROR * np.ptp(expected)
    monkeypatch.setattr(delta, "_LENGTH_EPSILON", family.text_config["rms_norm_eps"])
    assert_close(head_logits(path), theirs, FLOAT32_ERROR)


def test_the_models_own_logits_keep_their_bits_even_when_streamed(folder):
    program = record_model(open_checkpoint(folder), uses_mtp=True).program
    driver = Driver(program, float32_kv=True, tiles=0, slots=2)
    assert_same_bits(driver.logits(KNOWN, chunk=9), drive(folder).logits(KNOWN))


def test_its_drafts_change_no_answer_and_the_right_ones_are_kept(folder, monkeypatch):
    with ouzel.load(folder, speculate="off") as model:
        expected = model.generate(KNOWN, **SAMPLED)
    text, guess = KNOWN + expected.tokens, Sampler.guess

    def often_right(sampler, logits, position):  # a random head knows nothing of its model
        return text[position] if position % 4 else guess(sampler, logits, position)

    monkeypatch.setattr(Sampler, "guess", often_right)
    monkeypatch.setattr(DraftCostModel, "ratio", lambda *_: 1)
    monkeypatch.setattr(DraftCostModel, "record_mtp", lambda *_: None)
    with ouzel.load(folder, speculate="head") as model:
        answer = model.generate(KNOWN, **SAMPLED)
    assert answer.logprobs == expected.logprobs
    assert 20 < answer.stats.accepted_tokens < answer.stats.drafted_tokens


def test_a_prompt_cache_tells_pages_with_a_head_from_those_without(folder, tmp_path):
    cached, prompt = [], tiny.random_tokens(600)
    for speculate in ("off", "head", "head"):
        with ouzel.load(folder, speculate=speculate, prompt_cache=tmp_path) as model:
            cached.append(model.generate(prompt, max_tokens=1).stats.cached_tokens > 0)
    assert cached == [False, False, True]


def test_a_file_without_one_says_so(tmp_path):
    with pytest.raises(ouzel.ModelError, match="has no multi-token head"):
        ouzel.load(folders.write_text_only(tmp_path, qwen3_5.MOE), speculate="head")


def test_a_head_whose_codes_lack_their_scales_is_refused(tmp_path):
    checkpoint = open_checkpoint(folders.write_published(tmp_path, qwen3_5.MOE))
    name = next(name for name in checkpoint.tensors if name.endswith("mtp.fc.weight"))
    codes = replace(checkpoint.tensors[name], type=SAFETENSORS_TYPES["F8_E4M3"])
    with pytest.raises(ouzel.ModelError, match="quantized multi-token head"):
        record_model(replace(checkpoint, tensors=checkpoint.tensors | {name: codes}), uses_mtp=True)
