"""The real model, against transformers and llama.cpp."""

import shutil
import subprocess

import pytest

import ouzel
from benchmarks import accuracy, granite, memory
from ouzel.formats import open_checkpoint
from ouzel.hub import locate
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def theirs():
    return accuracy.transformers_logits()


@pytest.fixture(params=["safetensors", *granite.QUANTS])
def path(request, peer):
    if request.param == "safetensors":
        return locate(granite.HUB_ID)
    return granite.gguf_path(peer, request.param)


def test_safetensors_agree_with_transformers(theirs):
    ids, expected = theirs
    actual = accuracy.ouzel_logits(granite.HUB_ID, ids)
    assert accuracy.divergence(expected, actual) < accuracy.TARGET_DIVERGENCE


@pytest.mark.parametrize("quant", granite.QUANTS)
def test_quantized_files_are_as_near_to_transformers_as_in_llama_cpp(peer, theirs, quant):
    ours, peers = accuracy.compare(peer, quant, *theirs)
    assert ours <= accuracy.TARGET_RATIO * peers < 1


def test_logits_and_answers_are_identical_at_every_budget(path, theirs, smallest_budget):
    prompt, results = theirs[0][:300], []
    for budget, threads in [(smallest_budget(path), 2), ("400MiB", 1), ("4GiB", 2)]:
        with ouzel.load(path, memory=budget, threads=threads) as model:
            answer = model.generate(prompt, max_tokens=8, temperature=1, seed=1, ignore_eos=True)
            results.append((answer.tokens, model.logits(prompt)))
    for tokens, logits in results[1:]:
        assert tokens == results[0][0]
        assert_same_bits(logits, results[0][1])


def test_decoded_logits_are_a_prompts_alone_or_beside_another_sequence(path, theirs):
    program, tokens = record_model(open_checkpoint(path)).program, theirs[0][:40]
    expected = Driver(program).logits(tokens)
    assert_same_bits(Driver(program, threads=1, slots=200).logits(tokens, chunk=1), expected)
    assert_same_bits(Driver(program, tiles=0, slots=2).logits(tokens[:6], chunk=1), expected[:6])
    assert_same_bits(Driver(program).logits(tokens, chunk=1, beside=theirs[0][99:]), expected)
    assert_same_bits(Driver(program).logits(tokens, chunk=17, beside=theirs[0][99:]), expected)


@pytest.mark.parametrize("name", ["safetensors", "Q4_K_M"])
def test_a_long_prompt_stays_inside_the_budget_and_writes_nothing(peer, name):
    report = memory.measure_long_prompt(*memory.cases(peer)[name])
    assert report["inside_budget"]
    assert report["written_bytes"] == 0


def test_a_tiny_model_matches_transformers_from_the_converters_gguf(peer, tmp_path):
    model = tiny.transformers_model(vocab_size=49155, bos_token_id=0, eos_token_id=0)
    model.save_pretrained(tmp_path)
    for name in ("tokenizer.json", "tokenizer_config.json"):  # the converter knows them by hash
        shutil.copy(locate(granite.HUB_ID) / name, tmp_path)
    converter = [peer / "venv/bin/python", peer / "llama.cpp/convert_hf_to_gguf.py"]
    options = ["--outtype=f32", f"--outfile={tmp_path}/tiny.gguf"]
    subprocess.run([*converter, tmp_path, *options], check=True, capture_output=True)
    ids = tiny.random_tokens(70)
    with ouzel.load(tmp_path / "tiny.gguf", kv_type="float32") as ours:
        assert_close(ours.logits(ids), tiny.transformers_logits(model, ids), 1e-5)


def test_a_file_split_by_llama_cpp_gives_the_same_logits(peer, tmp_path):
    whole, ids = granite.gguf_path(peer, "Q4_0"), tiny.random_tokens(20)
    split = [peer / "bin/llama-gguf-split", "--split-max-tensors", "100", whole, tmp_path / "part"]
    subprocess.run(split, check=True, capture_output=True)
    with ouzel.load(whole) as first, ouzel.load(tmp_path / "part-00003-of-00003.gguf") as second:
        assert_same_bits(second.logits(ids), first.logits(ids))
    shutil.rmtree(tmp_path)
