import errno
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ouzel
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.reference import ReferenceBackend
from ouzel.tracing import read_trace, recorder
from tests import tiny
from tests.families import FAMILIES, ONE_OF_EACH_KIND, case, folders

IDS = tiny.random_tokens(21)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "routes.trace"


def test_routes_are_those_of_transformers(tmp_path, file):
    import torch

    reference, scores = tiny.transformers_model(), []
    folder = tiny.write_folder(tmp_path / "model", reference)
    for layer in reference.model.layers:
        (weight,) = layer.block_sparse_moe.router.parameters()
        layer.block_sparse_moe.register_forward_pre_hook(
            lambda _, inputs, weight=weight: scores.append(inputs[0][0] @ weight.T)
        )
    with ouzel.load(folder, kv_type="float32", trace=file) as model:
        tokens = IDS + model.generate(IDS, max_tokens=6, ignore_eos=True).tokens[:-1]
    tiny.transformers_logits(reference, tokens)
    best = torch.stack(scores, 1).topk(3)  # [token, layer, top]

    trace = np.load(file)
    at = trace["position"], trace["layer"]
    assert trace["version"] == 1
    assert len(set(zip(*at, strict=True))) == len(trace["hit"]) == 3 * len(tokens)
    np.testing.assert_array_equal(trace["experts"], best.indices.numpy()[at])
    np.testing.assert_allclose(trace["weights"], best.values.softmax(-1).numpy()[at], atol=1e-4)
    np.testing.assert_array_equal(trace["token"], np.array(tokens)[trace["position"]])
    np.testing.assert_array_equal(trace["prompt"], trace["position"] < len(IDS))


def test_hits_are_the_engines_and_the_answer_is_unchanged(mixed_gguf, smallest_budget, model, file):
    options = {"max_tokens": 30, "ignore_eos": True, "seed": 1}
    budget = smallest_budget(mixed_gguf, trace=file) + (1 << 20)
    assert budget > smallest_budget(mixed_gguf) + recorder.RECORDER_BYTES
    with ouzel.load(mixed_gguf, memory=budget - (3 << 20), context=512, trace=file) as traced:
        answer = traced.generate(IDS, **options)
    trace = read_trace(file)
    assert 0 < answer.stats.hit_rate < 1
    assert trace.hit[~trace.prompt].mean() == pytest.approx(answer.stats.hit_rate)
    assert answer.tokens == model.generate(IDS, **options).tokens


def test_sequences_that_share_steps_stay_apart_across_chunks(mixed_gguf, file, monkeypatch):
    monkeypatch.setattr(recorder, "_CHUNK_BYTES", 1000)
    prompts = [tiny.random_tokens(9 + 7 * seed, seed) for seed in range(4)]
    with ouzel.load(mixed_gguf, trace=file) as model, ThreadPoolExecutor(3) as pool:
        answers = pool.map(
            lambda ids: model.generate(ids, max_tokens=9, ignore_eos=True), prompts[1:]
        )
        asked = [ids + answer.tokens[:-1] for ids, answer in zip(prompts[1:], answers, strict=True)]
        model.logits(prompts[0])
    trace = read_trace(file)
    seen = [trace.token[(trace.sequence == n) & (trace.layer == 2)].tolist() for n in range(4)]
    assert sorted(seen) == sorted([prompts[0], *asked])


def test_a_model_that_is_dropped_leaves_its_trace_and_nothing_else(mixed_gguf, file):
    ouzel.load(mixed_gguf, trace=file).generate(IDS, max_tokens=1)
    gc.collect()
    assert len(read_trace(file).step) == 3 * len(IDS)
    assert list(file.parent.iterdir()) == [file]

    ouzel.load(mixed_gguf, trace=file).close()
    assert len(read_trace(file).step) == 3 * len(IDS)


def test_only_a_trace_is_replaced(mixed_gguf, tmp_path):
    for path in (mixed_gguf, tmp_path, os.devnull):
        with pytest.raises(ouzel.RequestError, match="is not a trace"):
            ouzel.load(mixed_gguf, trace=path)
    with pytest.raises(ouzel.RequestError, match="cannot write a trace"):
        ouzel.load(mixed_gguf, trace=tmp_path / "absent" / "trace")


def test_a_full_disk_ends_the_trace_and_not_the_answer(mixed_gguf, file, monkeypatch, caplog):
    append = recorder.Recorder._append

    def append_twice(self, records):
        if records["step"][0] == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(self, records)

    monkeypatch.setattr(recorder.Recorder, "_append", append_twice)
    with ouzel.load(mixed_gguf, trace=file) as model:
        assert len(model.generate(IDS, max_tokens=9, ignore_eos=True).tokens) == 9
    assert "No space left" in caplog.text
    assert set(read_trace(file).step) == {0, 1}


@pytest.mark.parametrize(
    "family",
    [case(name, name, name in ONE_OF_EACH_KIND) for name in FAMILIES if FAMILIES[name].has_experts],
)
def test_every_family_records_what_the_reference_picks(tmp_path, file, family, monkeypatch):
    folder, traces = folders.write_published(tmp_path, FAMILIES[family]), []

    def reference(program, held, *others):
        backend = ReferenceBackend(program, held)
        backend.paths = CpuBackend(program, held, *others).paths
        backend.ram_bytes = 0
        return backend

    for backend in (CpuBackend, reference):
        monkeypatch.setattr("ouzel.backends.cpu.CpuBackend", backend)
        with ouzel.load(folder, kv_type="float32", trace=file) as model:
            model.generate(IDS, max_tokens=3, temperature=0, ignore_eos=True)
        traces.append(read_trace(file))
    ours, expected = traces
    assert len(ours.step) > len(IDS)
    np.testing.assert_array_equal(ours.experts, expected.experts)
    np.testing.assert_allclose(ours.weights, expected.weights, atol=1e-3)


def test_a_script_that_never_closes_its_model_leaves_a_trace(mixed_gguf, file):
    script = "import ouzel, sys; m = ouzel.load(sys.argv[1], trace=sys.argv[2]); m.logits([1, 2])"
    subprocess.run([sys.executable, "-c", script, mixed_gguf, file], check=True)
    assert set(read_trace(file).token) == {1, 2}


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_command_that_is_told_to_end_leaves_a_trace(mixed_gguf, file):
    command = [sys.executable, "-m", "ouzel", "run", mixed_gguf, "Hi", "--ignore-eos"]
    with subprocess.Popen([*command, "--trace", file], stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.terminate()
        process.communicate()
    assert process.returncode == 143
    assert read_trace(file).prompt.any()


def test_a_file_that_took_the_name_meanwhile_stays(mixed_gguf, file):
    with ouzel.load(mixed_gguf, trace=file) as model:
        model.logits([1])
        file.write_text("mine")
    assert file.read_text() == "mine"
    assert set(read_trace(file.with_name(f"{file.name}.npz")).token) == {1}
