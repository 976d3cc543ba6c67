"""A model's files change while it is open."""

import os
import shutil
import sys

import numpy as np
import pytest

import ouzel
from ouzel.backends.cpu import CpuBackend
from tests import tiny

SAMPLED = {"max_tokens": 12, "temperature": 2, "seed": 7, "ignore_eos": True}
PROMPT = tiny.random_tokens(70)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs ctime, and POSIX renames")


def tune(tensors):
    for name, (kind, data) in tensors.items():
        tensors[name] = kind, np.ascontiguousarray(data[::-1])


def write_pair(folder, **options):
    """Two models, whose files have the same sizes and times."""
    for name, edit in (("served", None), ("tuned", tune)):
        (folder / name).mkdir()
        first = tiny.write_gguf(folder / name / "tiny.gguf", ["Q8_0"], edit=edit, **options)
        for file in first.parent.iterdir():
            os.utime(file, (1000, 1000))
    return folder / "served" / first.name, first


@pytest.fixture
def pair(tmp_path):
    return write_pair(tmp_path, experts=24)


def changed(path):
    message = rf"^\S*{path.name} was (changed|replaced) while [\w ]+; load [\w ]+ again$"
    return pytest.raises(ouzel.ReadError, match=message)


def copy_with_another_mode(tuned, served):
    tuned.chmod(0o600)
    shutil.copy2(tuned, served)


def flip_a_bit_and_keep_the_time(tuned, served):
    data = bytearray(served.read_bytes())
    data[-5000] ^= 1
    served.write_bytes(data)
    os.utime(served, (1000, 1000))


WRITES = {
    "cp": shutil.copyfile,
    "cp -p": shutil.copy2,
    "cp -p with another mode": copy_with_another_mode,
    "one bit": flip_a_bit_and_keep_the_time,
    "half copied": lambda tuned, served: served.write_bytes(tuned.read_bytes()[:9000]),
    "under a new name": lambda tuned, served: shutil.copy(tuned, served.rename(f"{served}.old")),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_fails_the_next_step_and_all_later_work(pair, smallest_budget, write):
    served, tuned = pair
    with ouzel.load(served, memory=smallest_budget(served), speculate="off") as model:
        stream = model.stream(PROMPT, **SAMPLED)
        next(stream)
        WRITES[write](tuned, served)
        for use in (lambda: next(stream), lambda: model.generate([1]), lambda: model.logits([1])):
            with changed(served) as failure:
                use()
            assert failure.type is ouzel.errors.ModelChangedError
        assert model.engine.is_stale


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_nothing_of_the_failed_step_is_saved(pair, tmp_path, smallest_budget, request, device):
    served, tuned = pair
    if device == "cuda":
        request.getfixturevalue("gpu")
    old, prompt = shutil.copy(served, tmp_path / "old.gguf"), PROMPT[:3]
    loading = {"device": device, "prompt_cache": tmp_path / "cache"}
    with ouzel.load(served, memory=smallest_budget(served, **loading), **loading) as model:
        shutil.copyfile(tuned, served)
        with changed(served):
            model.generate(prompt, max_tokens=1)
    with ouzel.load(old, **loading) as model:
        assert model.generate([*prompt, 1], max_tokens=1).stats.cached_tokens == 0


def test_logits_are_never_those_of_a_mix(pair, smallest_budget):
    served, tuned = pair
    with ouzel.load(served, memory=smallest_budget(served)) as model:
        shutil.copyfile(tuned, served)
        with changed(served):
            model.logits(PROMPT)


@pytest.mark.parametrize("folder", ["served", "mirror"])
def test_a_write_to_one_shard_or_to_its_mirror_is_noticed(tmp_path, smallest_budget, folder):
    served, tuned = write_pair(tmp_path, experts=24, split=12)
    mirror = shutil.copytree(served.parent, tmp_path / "mirror")
    with ouzel.load(served, memory=smallest_budget(served, mirror=mirror), mirror=mirror) as model:
        stream = model.stream(PROMPT, **SAMPLED)
        next(stream)
        shard = shutil.copy(max(tuned.parent.iterdir()), tmp_path / folder)
        with changed(tmp_path / shard):
            next(stream)


def test_a_resident_model_checks_only_the_shard_whose_embeddings_it_reads(tmp_path, monkeypatch):
    served, tuned = write_pair(tmp_path, layers=10, experts=3, tied=False, split=1)
    assert len(list(served.parent.iterdir())) > 100
    calls, fstat = [], os.fstat
    with ouzel.load(served, speculate="off") as model:
        stream = model.stream(PROMPT, **SAMPLED)
        next(stream), next(stream)
        monkeypatch.setattr(os, "fstat", lambda file: calls.append(file) or fstat(file))
        for _ in range(5):
            next(stream)
        assert len(calls) <= 5
        shutil.copyfile(tuned, served)
        with changed(served):
            next(stream)


@pytest.mark.parametrize("write", [shutil.copyfile, os.replace])
@pytest.mark.parametrize("moment", ["tokenizer", "digest", "open"])
def test_a_change_during_loading_is_refused(pair, tmp_path, monkeypatch, moment, write):
    served, tuned = pair
    old, cache = shutil.copy(served, tmp_path / "old.gguf"), tmp_path / "cache"
    owner, name = {
        "tokenizer": (ouzel.llm.weightless, "load_tokenizer"),
        "digest": (ouzel.engine.prefix_cache.identity, "_digest"),
        "open": (CpuBackend, "open"),
    }[moment]
    work = getattr(owner, name)
    with monkeypatch.context() as patch, changed(served):
        patch.setattr(owner, name, lambda *given: (write(tuned, served), work(*given))[1])
        ouzel.load(served, prompt_cache=cache, device="cpu")
    for path in (served, old):
        with ouzel.load(path, prompt_cache=cache) as model:
            assert model.generate(PROMPT, max_tokens=1).stats.cached_tokens == 0


def test_a_write_while_the_weights_are_preloaded_is_refused(pair, monkeypatch):
    served, tuned = pair
    preload = CpuBackend.preload

    def overtaken(backend, **options):
        shutil.copyfile(tuned, served)
        preload(backend, **options)

    monkeypatch.setattr(CpuBackend, "preload", overtaken)
    with changed(served):
        ouzel.load(served, device="cpu")


@pytest.mark.parametrize(
    ("event", "is_stale"),
    [
        pytest.param(lambda tuned, served: served.chmod(0o400), False, id="chmod"),
        pytest.param(lambda tuned, served: os.link(served, f"{served}.2"), False, id="ln"),
        pytest.param(os.replace, True, id="mv over it"),
        pytest.param(lambda tuned, served: served.rename(tuned), True, id="mv away"),
        pytest.param(lambda tuned, served: served.unlink(), True, id="rm"),
    ],
)
def test_an_event_that_writes_nothing_breaks_no_answer(pair, smallest_budget, event, is_stale):
    served, tuned = pair
    with ouzel.load(served, memory=smallest_budget(served)) as model:
        expected = model.generate(PROMPT, **SAMPLED).tokens
        stream = model.stream(PROMPT, **SAMPLED)
        first = next(stream)
        assert not model.engine.is_stale
        event(tuned, served)
        assert [piece.token for piece in (first, *stream)] == expected
        assert model.engine.is_stale == is_stale


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json"])
def test_a_new_config_makes_the_model_stale_and_breaks_no_answer(tmp_path, name):
    path = tiny.write_folder(tmp_path, tiny.transformers_model())
    with ouzel.load(path) as model:
        (path / name).write_text((path / name).read_text() + "\n")
        assert model.engine.is_stale
        assert len(model.generate(PROMPT, **SAMPLED).tokens) == 12
