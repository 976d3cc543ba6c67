"""The stored format, and its key: pages of another arithmetic are never used."""

import json
import shutil
import subprocess
import sys
import zlib
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

import ouzel
from ouzel import _native
from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.graph import weights
from tests import tiny

PROMPT = list(range(70))
GREEDY = {"max_tokens": 8, "temperature": 0, "ignore_eos": True}
NATIVE = "the native core"


def file_of(name, contents):
    return b"OUZELPC1" + zlib.crc32(name.encode() + contents).to_bytes(4, "little") + contents


def test_a_file_is_the_magic_a_checksum_and_the_contents(tmp_path):
    CacheFolder(tmp_path, 1 << 20).put({"name": 8}, lambda _: memoryview(b"contents"))
    assert (tmp_path / "ouzel-prompts-v1" / "name").read_bytes() == file_of("name", b"contents")


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    return tiny.write_gguf(tmp_path_factory.mktemp("model") / "tiny.gguf", ["Q8_0"], layers=1)


@pytest.mark.parametrize(
    ("file", "is_reused"),
    [
        (NATIVE, False),
        ("backends/cuda/kernels/common.cuh", False),
        ("backends/cpu/lowering.py", False),
        ("cli/__init__.py", True),
        *(
            pytest.param(file, False, marks=pytest.mark.slow)
            for file in (
                "backends/cuda/kernels/matmul.cu",
                "formats/decoding.py",
                "graph/passes.py",
                "memory/inventory.py",
                "models/rope.py",
            )
        ),
    ],
)
def test_an_install_with_other_code_computes_the_pages_again(gguf, tmp_path, file, is_reused):
    """The install is laid out as a wheel is, and in another place."""
    with ouzel.load(gguf, prompt_cache=tmp_path, device="cpu") as model:
        model.generate(PROMPT, max_tokens=1)
    install = shutil.copytree(Path(ouzel.__file__).parent, tmp_path / "site" / "ouzel")
    shutil.copy(_native.__file__, install)
    if file != NATIVE:
        with (install / file).open("ab") as changed:
            changed.write(b"\n")
    program = f"""if True:
        import sys
        sys.path = {[str(install.parent), *sys.path]!r}
        import ouzel._native
        if {file == NATIVE}:
            ouzel._native.source_digest = lambda: "of other sources"
        model = ouzel.load({str(gguf)!r}, prompt_cache={str(tmp_path)!r}, device="cpu")
        print(model.generate({PROMPT}, max_tokens=1).stats.cached_tokens)
    """
    assert int(subprocess.check_output([sys.executable, "-S", "-c", program])) == 69 * is_reused


def test_the_native_cores_digest_covers_all_its_sources():
    root, digest = Path(__file__).parents[3], ""
    sources = [
        path
        for path in sorted((root / "native").rglob("*"), key=Path.as_posix)
        if path.suffix in (".h", ".cpp", ".cuh", ".cmake")
        and not path.is_relative_to(root / "native/tests")
    ]
    for path in (*sources, root / "CMakeLists.txt"):
        digest = sha256((digest + sha256(path.read_bytes()).hexdigest()).encode()).hexdigest()
    assert _native.source_digest() == digest


def test_vectors_that_are_converted_otherwise_find_nothing(gguf, tmp_path, monkeypatch):
    with ouzel.load(gguf, prompt_cache=tmp_path) as model:
        model.generate(PROMPT, max_tokens=1)
    read = weights.read_floats
    monkeypatch.setattr(weights, "read_floats", lambda stored: np.nextafter(read(stored), 9))
    with ouzel.load(gguf, prompt_cache=tmp_path) as model:
        assert model.generate(PROMPT, max_tokens=1).stats.cached_tokens == 0


def test_pages_keyed_by_a_version_number_are_never_used_and_make_room(gguf, tmp_path):
    with ouzel.load(gguf) as model:
        expected = model.generate(PROMPT, **GREEDY)
    (folder := tmp_path / "ouzel-prompts-v1").mkdir()
    digest = sha256(sha256(gguf.read_bytes()).digest()).digest()
    link = sha256(f"1 {json.dumps([expected.stats.backend, False, {}])}".encode() + digest).digest()
    for end in range(32, 321, 32):
        link = sha256(link + np.arange(end - 32, end, dtype="<u4").tobytes()).digest()
        name = f"full-{end}-{link.hex()[:32]}"
        (folder / name).write_bytes(file_of(name, bytes(64 << 10)))

    for cached_tokens in (0, 69):
        with ouzel.load(gguf, prompt_cache=tmp_path, prompt_cache_size="720KiB") as model:
            answer = model.generate(PROMPT, **GREEDY)
        assert (answer.tokens, answer.stats.cached_tokens) == (expected.tokens, cached_tokens)
        assert sum(file.stat().st_size for file in folder.iterdir()) <= 720 << 10
