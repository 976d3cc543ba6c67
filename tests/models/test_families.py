"""Every architecture against its oracle: as it is saved, published, and converted to GGUF.

The oracle is transformers, or llama.cpp for an architecture that only it has.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import ouzel
from ouzel import _native
from ouzel.engine.sampler import Sampler
from ouzel.formats import open_checkpoint
from ouzel.models import record_model, registry
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits
from tests.families import FAMILIES, ONE_OF_EACH_KIND, TOKENS, case, folders, llama_cpp
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_matches,
    assert_same_bits_however_computed,
    drive,
)
from tests.families.ollama import CONVERTED, ollama

__all__ = ["ollama"]  # a fixture

# It parts from `TOKENS` inside a block of compressed positions, and past every window.
EARLIER_PROMPT = TOKENS[:135] + 6 * [tiny.END + 1]
CHECKPOINT = (len(EARLIER_PROMPT) - 16) // 32 * 32  # a raw prompt's is at a page's end


class Sample(NamedTuple):
    path: Path
    theirs: Any  # transformers' model, from the same folder or from the one that was converted
    logits: np.ndarray  # the oracle's answer for `TOKENS`


def layouts():
    """Each is a family, what writes its folder, and the converter's options if it is converted."""
    saved, published = folders.write_text_only, folders.write_published
    for name, family in FAMILIES.items():
        yield f"{name}-published", (family, published, None)
        if not family.shapes:
            yield f"{name}-saved", (family, saved, None)
        for layout, options in family.gguf_layouts.items():
            yield f"{name}-gguf-{layout}", (family, published, options)
        if family.saved_to_gguf is not None:
            yield f"{name}-gguf-saved", (family, saved, family.saved_to_gguf)
        if name in CONVERTED:
            yield f"{name}-ollama", (family, published, "ollama")


LAYOUTS = dict(layouts())


def every_layout(quick_families):
    quick = [f"{name}-published" for name in quick_families if not FAMILIES[name].shapes]
    cases = [case(name, name, name in quick) for name in LAYOUTS]
    return pytest.mark.parametrize("sample", cases, indirect=True)


@pytest.fixture(scope="module")
def samples():
    return {}


@pytest.fixture
def sample(request, samples, tmp_path_factory):
    if request.param not in samples:
        family, write, options = LAYOUTS[request.param]
        path = folder = tmp_path_factory.mktemp("family") / "tiny"
        if family.shapes:
            peer, plain = request.getfixturevalue("peer"), family.gguf_layouts["plain"]
            write(folder, family, **family.for_llama_cpp)
            gguf = llama_cpp.convert(peer, folder, options or plain)
            logits = llama_cpp.logits(peer, gguf, TOKENS)
            samples[request.param] = Sample(folder if options is None else gguf, None, logits)
            return samples[request.param]
        if options is None:
            write(folder, family)
        elif options == "ollama":
            path = request.getfixturevalue("ollama").create(request.param, write(folder, family))
        else:
            peer = request.getfixturevalue("peer")
            path = llama_cpp.convert(peer, write(folder, family, **family.for_llama_cpp), options)
        theirs = folders.load_in_transformers(folder)
        samples[request.param] = Sample(path, theirs, tiny.transformers_logits(theirs, TOKENS))
    return samples[request.param]


@pytest.fixture
def answer(monkeypatch):
    """Gives how many of a prompt's tokens were cached, and the logits of the first tokens drawn."""
    rows, draw = [], Sampler.draw

    def noting(sampler, logits, position):
        rows.append(logits.copy())
        return draw(sampler, logits, position)

    def generate(model, prompt):
        rows.clear()
        stats = model.generate(prompt, max_tokens=4, temperature=2, seed=7, ignore_eos=True).stats
        return stats.cached_tokens, np.stack(rows)

    monkeypatch.setattr(Sampler, "draw", noting)
    return generate


def test_every_architecture_has_a_family():
    described = {family.text_config["model_type"] for family in FAMILIES.values()}
    modules = registry._ARCHITECTURES.values()
    assert [m.__name__ for m in modules if described.isdisjoint(m.MODEL_TYPES)] == []


@every_layout(FAMILIES)
@pytest.mark.parametrize("chunk", [case(None, "one-pass", is_quick=True), case(1, "by-token")])
def test_the_reference_matches_transformers(sample, chunk):
    logits = drive(sample.path, threads=None).logits(TOKENS, chunk)
    assert_close(logits, sample.logits, FLOAT32_ERROR)


@every_layout(FAMILIES)
def test_the_native_core_matches_transformers(sample, any_kernels):
    assert_matches(sample.path, sample.logits)


@every_layout(FAMILIES)
def test_every_key_that_the_usual_tools_write_is_known(sample, caplog):
    ouzel.load(sample.path).close()
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


@every_layout(["deepseek_v4"])
def test_it_matches_with_every_weight_streamed(sample):
    assert_matches(sample.path, sample.logits, tiles=0, slots=2)


@every_layout(ONE_OF_EACH_KIND)
def test_logits_are_identical_however_they_are_computed(sample, instruction_set):
    assert_same_bits_however_computed(sample.path)


@every_layout(ONE_OF_EACH_KIND)
def test_every_instruction_set_gives_the_same_bits(sample, monkeypatch):
    results = []
    for kernels in filter(lambda kernels: kernels.has_fma, _native.available_kernels()):
        monkeypatch.setenv("OUZEL_KERNELS", kernels.name)
        results.append(Driver(record_model(open_checkpoint(sample.path)).program).logits(TOKENS))
    if len(results) < 2:
        pytest.skip("needs two instruction sets with a fused multiply-add")
    for logits in results[1:]:
        assert_same_bits(logits, results[0])


@pytest.mark.parametrize("sample", [f"{name}-published" for name in FAMILIES], indirect=True)
@pytest.mark.parametrize("any_kernels", ["cuda"], indirect=True)
def test_they_are_on_a_gpu_too(sample, any_kernels):
    assert_same_bits_however_computed(sample.path)


@every_layout(["deepseek_v4"])
def test_a_loaded_model_keeps_nothing_of_an_earlier_request(sample):
    with ouzel.load(sample.path, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), sample.logits, FLOAT32_ERROR)
        model.generate(TOKENS[::-1], max_tokens=3)
        assert_close(model.logits(TOKENS), sample.logits, FLOAT32_ERROR)


@every_layout(ONE_OF_EACH_KIND)
def test_a_cached_start_changes_no_bit_from_memory_or_from_a_folder(sample, answer, tmp_path):
    with ouzel.load(sample.path, kv_type="float32") as model:
        _, cold = answer(model, TOKENS)
    assert_close(cold[0], sample.logits[-1], FLOAT32_ERROR)

    with ouzel.load(sample.path, kv_type="float32") as model:
        answer(model, EARLIER_PROMPT)
        from_memory = answer(model, TOKENS)
    with ouzel.load(sample.path, kv_type="float32", prompt_cache=tmp_path) as model:
        answer(model, EARLIER_PROMPT)
    with ouzel.load(sample.path, kv_type="float32", prompt_cache=tmp_path) as model:
        from_folder = answer(model, TOKENS)

    for cached_tokens, logits in (from_memory, from_folder):
        assert cached_tokens >= CHECKPOINT
        assert_same_bits(logits, cold)


@every_layout(quick_families=())
def test_greedy_text_matches_transformers(sample):
    import torch

    if sample.theirs is None:
        pytest.skip("transformers lacks this architecture")
    prompt, count = TOKENS[-30:], 45  # the answer runs past the sliding window
    options = {"repetition_penalty": 1.5}  # or a tied head would repeat one token
    mask = torch.ones(1, len(prompt))  # or Gemma's token 0 would be taken for padding
    expected = sample.theirs.generate(
        torch.tensor([prompt]),
        attention_mask=mask,
        max_new_tokens=count,
        do_sample=False,
        eos_token_id=None,
        **options,
    )
    with ouzel.load(sample.path, kv_type="float32") as model:
        answer = model.generate(prompt, max_tokens=count, temperature=0, ignore_eos=True, **options)
    assert answer.tokens == expected[0, len(prompt) :].tolist()
