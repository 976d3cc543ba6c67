"""A large model answers while its experts load. Here every model counts as large."""

import shutil
import time

import pytest

import ouzel
from tests.driving import assert_same_bits

PROMPT = list(range(5, 45))


@pytest.fixture
def path(mixed_gguf, tmp_path):
    return shutil.copy(mixed_gguf, tmp_path / "model.gguf")


@pytest.fixture
def load(path, monkeypatch):
    def in_background():
        with monkeypatch.context() as patch:
            patch.setattr("ouzel.memory.plan._LARGE_BYTES", 0)
            return ouzel.load(path, memory="2GiB", device="cpu", threads=2)

    return in_background


def test_answers_have_the_same_bits_from_the_first_moment(path, load, caplog):
    with ouzel.load(path, device="cpu") as model:
        expected = model.logits(PROMPT)
    caplog.set_level("INFO", "ouzel")
    for _ in range(5):
        with load() as model:
            assert_same_bits(model.logits(PROMPT[:1]), expected[:1])
            assert_same_bits(model.logits(PROMPT), expected)
    assert "in the background" in caplog.text


def test_all_experts_come_without_a_request(path, load):
    with ouzel.load(path, device="cpu") as model:
        nbytes = model.engine.counters().disk_bytes
    with load() as model:
        deadline = time.monotonic() + 60
        while model.engine.counters().disk_bytes < nbytes and time.monotonic() < deadline:
            time.sleep(0.01)
        assert model.engine.counters().disk_bytes == nbytes


def test_a_model_closes_while_it_loads(load):
    for _ in range(20):
        (model := load()).close()
    with pytest.raises(ouzel.OuzelError, match="closed"):
        model.logits(PROMPT)


def test_a_file_that_is_cut_short_meanwhile_is_reported(path, load):
    with load() as model:
        path.write_bytes(b"")
        with pytest.raises(ouzel.ModelChangedError):
            model.logits(PROMPT)
