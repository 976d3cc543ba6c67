"""A copy of the model on another drive."""

import shutil

import pytest

import ouzel
from ouzel.engine.engine import Engine
from ouzel.formats.watching import WatchedFile
from tests import tiny
from tests.driving import assert_same_bits

PROMPT = tiny.random_tokens(20)


@pytest.fixture(scope="module", params=[0, 12], ids=["one file", "split"])
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return tiny.write_gguf(folder / "tiny.gguf", ["Q8_0"], experts=24, split=request.param)


@pytest.fixture
def copy(path, tmp_path):
    return shutil.copytree(path.parent, tmp_path / "mirror")


def test_a_mirror_named_in_any_way_changes_no_bit(path, copy, smallest_budget):
    with ouzel.load(path) as model:
        expected = model.logits(PROMPT)
    for mirror in (copy, str(copy / path.name), [copy, copy]):
        budget = smallest_budget(path, mirror=mirror)
        assert budget > smallest_budget(path)
        with ouzel.load(path, memory=budget, mirror=mirror) as model:
            assert_same_bits(model.logits(PROMPT), expected)


def test_the_copy_of_a_lone_file_may_have_any_name(mixed_gguf, tmp_path, model, caplog):
    with ouzel.load(mixed_gguf, mirror=shutil.copy(mixed_gguf, tmp_path / "other")) as mirrored:
        assert_same_bits(mirrored.logits(PROMPT), model.logits(PROMPT))
    assert "on the model's own drive" in caplog.text


def test_a_mirror_takes_reads_until_it_fails_once(path, copy, smallest_budget, monkeypatch):
    """A drive that has never been timed counts as the fastest, so the first step must use it.

    Later reads go by measured speed, which native/tests/mirror_test.cpp checks on its own clock.
    """
    with ouzel.load(path) as model:
        expected = model.logits(PROMPT)
    monkeypatch.setattr(Engine, "preload", lambda *_, **__: None)  # which would time both drives
    monkeypatch.setattr(WatchedFile, "was_written", lambda _: False)  # as when a drive fails
    with ouzel.load(path, memory=smallest_budget(path, mirror=copy), mirror=copy) as model:
        for file in copy.iterdir():
            file.write_bytes(b"")
        with pytest.raises(ouzel.ReadError, match=r"mirror.*it has shrunk"):
            model.logits(PROMPT)
        for _ in range(5):
            assert_same_bits(model.logits(PROMPT), expected)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: data[:-900] + bytes([data[-900] ^ 1]) + data[-899:], "differs .* at byte"),
        (lambda data: b"X" + data[1:], "differs .* at byte 0"),
        (lambda data: data[:-1], "differs .* bytes, not"),
        (lambda data: data + b"\0", "differs .* bytes, not"),
    ],
)
def test_a_copy_that_differs_is_refused(path, copy, spoil, complaint):
    last = max(copy.iterdir())
    last.write_bytes(spoil(last.read_bytes()))
    with pytest.raises(ouzel.ModelError, match=f"the mirror .*{last.name} {complaint}"):
        ouzel.load(path, mirror=copy)


def test_a_copy_that_is_absent_or_partial_is_refused(path, copy):
    max(copy.iterdir()).unlink()
    for mirror in (copy, copy / "nowhere"):
        with pytest.raises(ouzel.ModelError, match=r"mirror.* is missing"):
            ouzel.load(path, mirror=mirror)


@pytest.mark.parametrize("mirror", ["", 3, [None], b"x"])
def test_a_mirror_must_be_a_path(mixed_gguf, mirror):
    with pytest.raises(ouzel.RequestError, match="mirror must be a path"):
        ouzel.load(mixed_gguf, mirror=mirror)
