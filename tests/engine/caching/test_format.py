"""Version 1 of the stored format. A failure here means that users' caches would be misread or lost.

A change to the arithmetic must raise `identity._ARITHMETIC`; one to the files needs a migration.
"""

import platform
import zlib
from hashlib import sha256

import pytest

import ouzel
from ouzel.engine.caching import Folder
from tests import tiny


def test_a_file_is_the_magic_a_checksum_and_the_contents(tmp_path):
    Folder(tmp_path, 1 << 20).put({"name": 8}, lambda _: memoryview(b"contents"))
    checksum = zlib.crc32(b"namecontents").to_bytes(4, "little")
    stored = (tmp_path / "ouzel-prompts-v1" / "name").read_bytes()
    assert stored == b"OUZELPC1" + checksum + b"contents"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the digest is of that CPU's rounding")
def test_a_known_prompt_gives_the_known_files(tmp_path, monkeypatch):
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=2)
    if sha256(path.read_bytes()).hexdigest()[:12] != "7d68f5e0d43c":
        pytest.skip("NumPy or gguf now writes another model")
    with ouzel.load(path, prompt_cache=tmp_path) as model:
        model.generate(list(range(40)), max_tokens=1)
    files = {f.name: sha256(f.read_bytes()).hexdigest()[:12] for f in tmp_path.glob("*/full-*")}
    assert files == {
        "full-24-c0f19f87f7321efdaa1dd8d6f8fff720": "9d306f77c73b",
        "full-32-305b741b6d3dd239bf2a5263486b3479": "691784e69c88",
        "full-40-028a3857c0c25ab284ebc83a0d6a324e": "48d223342fb2",
    }
