import os

import pytest

from ouzel.formats import open_checkpoint
from tests.formats.files import refusal, write_gguf, write_safetensors

MACOS_ATTRIBUTES = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X".ljust(4096, b"\0")
PLACEHOLDERS = {
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"\n<!DOCTYPE html><html><body>404</body></html>",
    "empty": b"",
    "macOS": MACOS_ATTRIBUTES,
}


@pytest.mark.parametrize("name", ["sha256-0a1b", "tiny.bin", "tiny.safetensors"])
def test_gguf_is_known_by_its_magic(tmp_path, name):
    write_gguf(tmp_path / name)
    assert open_checkpoint(tmp_path / name).format == "gguf"
    assert open_checkpoint(tmp_path).format == "gguf"


def test_what_lies_beside_a_model_is_ignored(tmp_path):
    for name in ("tiny.gguf", "mmproj-F16.gguf", "imatrix_tiny.gguf", "tiny-imatrix.gguf"):
        write_gguf(tmp_path / name)
    for name in ("._tiny.gguf", "._model.safetensors"):
        (tmp_path / name).write_bytes(MACOS_ATTRIBUTES)
    (tmp_path / "config.json").write_text("{}")
    os.mkfifo(tmp_path / "pipe")
    assert open_checkpoint(tmp_path).name == str(tmp_path / "tiny.gguf")
    write_safetensors(tmp_path)
    assert open_checkpoint(tmp_path).format == "safetensors"


def test_a_folder_must_hold_exactly_one_model(tmp_path):
    assert "holds no GGUF or safetensors" in refusal(tmp_path)
    write_gguf(tmp_path / "a.gguf")
    write_gguf(tmp_path / "b.gguf", split_max_tensors=1)
    assert "('a.gguf', 'b-00001-of-00003.gguf')" in refusal(tmp_path)


@pytest.mark.parametrize("cause", PLACEHOLDERS)
@pytest.mark.parametrize("name", ["tiny.gguf", "model.safetensors"])
def test_what_a_failed_download_leaves_is_recognized(tmp_path, name, cause):
    (tmp_path / name).write_bytes(PLACEHOLDERS[cause])
    assert cause in refusal(tmp_path / name)
    assert cause in refusal(tmp_path)


def test_another_format_is_refused(tmp_path):
    (tmp_path / "model.bin").write_bytes(b"PK\x03\x04" + bytes(100))
    assert "not a GGUF file" in refusal(tmp_path / "model.bin")


@pytest.mark.parametrize("name", ["tiny.gguf", "model.safetensors"])
def test_a_pipe_is_refused_without_waiting(tmp_path, name):
    os.mkfifo(tmp_path / name)
    assert "not a regular file" in refusal(tmp_path / name)
    assert "not a regular file" in refusal(tmp_path)


def test_a_path_that_leads_nowhere_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "link" in refusal(tmp_path / "loop")
    assert "cannot open" in refusal(tmp_path / "absent")
    assert "cannot open" in refusal(tmp_path / ("x" * 300))
