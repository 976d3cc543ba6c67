import hashlib
import json

import numpy as np
import pytest

import ouzel
from ouzel.hub import locate
from ouzel.hub.programs import program_models
from tests.formats.ollama_files import write_header
from tests.hub.mock import refusal
from tests.hub.programs import put, put_ollama


def listed():
    return {model.name: (model.size_bytes, model.is_whole) for model in program_models()}


def test_lm_studios_models_go_by_their_own_names(tmp_path):
    root = tmp_path / ".lmstudio/models"
    first = put(root / "a/m-GGUF/Q4/m-Q4-00001-of-00002.gguf")
    for name in [
        *("a/m-GGUF/Q4/m-Q4-00002-of-00002.gguf", "a/m-GGUF/m-Q5-00001-of-00002.gguf"),
        *("a/m-GGUF/m-Q8.gguf", "b/m-GGUF/m-Q8.gguf", "a/m-GGUF/mmproj-F16.gguf"),
        *("a/m-GGUF/._m-Q8.gguf", "a/m-GGUF/m\x7f.gguf", "a/m-GGUF/m-Q6.gguf.part"),
        *("b/m-4bit/config.json", "b/m-4bit/model.safetensors", "b/m-4bit/._model.safetensors"),
    ]:
        put(root / name)
    assert listed() == {
        "lmstudio:m-Q4": (2, True),
        "lmstudio:m-Q5": (1, False),
        "lmstudio:a/m-GGUF/m-Q8": (1, True),
        "lmstudio:b/m-GGUF/m-Q8": (1, True),
        "lmstudio:m-4bit": (2, True),
    }
    assert (locate("lmstudio:M-q4"), locate("lmstudio:m-4bit")) == (first, root / "b/m-4bit")
    assert "`ouzel list`" in refusal("lmstudio:../m-Q8")


def test_lm_studios_folder_can_move(tmp_path):
    older = put(tmp_path / ".cache/lm-studio/models/a/b/m.gguf")
    assert locate("lmstudio:m") == older
    moved = put(tmp_path / "moved/models/a/b/m.gguf")
    put(tmp_path / ".lmstudio-home-pointer", f"{tmp_path / 'moved'}\n".encode())
    assert locate("lmstudio:m") == moved
    chosen = put(tmp_path / "chosen/a/b/m.gguf")
    settings = {"downloadsFolder": str(tmp_path / "chosen")}
    put(tmp_path / "moved/settings.json", json.dumps(settings).encode())
    assert locate("lmstudio:m") == chosen


def test_llama_cpps_cache_is_found_in_both_layouts(tmp_path):
    for name in [
        *("org_m-GGUF_m-Q4.gguf", "org_m-GGUF_m-Q4.gguf.etag", "manifest=org=m-GGUF=latest.json"),
        *("org_m-GGUF_mmproj-F16.gguf", "models--org--n/snapshots/abc/Q8/n-Q8.gguf"),
    ]:
        put(tmp_path / "llama.cpp" / name)
    assert listed() == {"llama.cpp:org_m-GGUF_m-Q4": (1, True), "llama.cpp:n-Q8": (1, True)}


def test_ollamas_blobs_run_in_place(hub, tmp_path, mixed_gguf, model):
    data = mixed_gguf.read_bytes()
    blob = put_ollama(tmp_path / "ollama", "tiny/latest", data)
    put_ollama(tmp_path / "ollama", "hf.co/org/tiny/Q4_0", data)
    assert set(listed()) == {"ollama:tiny:latest", "ollama:hf.co/org/tiny:Q4_0"}
    assert locate("ollama:hf.co/org/tiny:Q4_0") == locate(blob) == blob
    with ouzel.load("ollama:tiny") as loaded:
        assert np.array_equal(loaded.logits([1, 2]), model.logits([1, 2]))
    assert hub.requests == []


def test_ollamas_newer_store_hides_the_older_and_may_list_several_builds(tmp_path, mixed_gguf):
    root = tmp_path / "ollama"

    def stored(data):
        digest = hashlib.sha256(data).hexdigest()
        put(root / f"blobs/sha256-{digest}", data)
        return {"digest": f"sha256:{digest}"}

    def build(kind, entry):
        return {"layers": [entry | {"mediaType": f"application/vnd.ollama.image.{kind}"}]}

    absent, data = {"digest": "sha256:" + 64 * "0"}, mixed_gguf.read_bytes()
    mlx, gguf = build("tensor", stored(b"mlx")), build("model", stored(data))
    builds = [absent, mlx, build("model", absent), stored(json.dumps(gguf).encode())]
    for place, manifest in {
        "ollama.com/library/m/1b": {"manifests": builds},
        "ollama.com/me/m/mlx": {"manifests": builds[:2]},
        "localhost%3A5000/me/m/1b": gguf,
    }.items():
        put(root / "manifests-v2" / place, json.dumps(manifest).encode())
    for name in ("m/1b", "old/1b", f"llamacpp/{64 * 'a'}"):
        put_ollama(root, name, b"older")
    assert listed() == {
        "ollama:m:1b": (len(data), True),
        "ollama:me/m:mlx": (3, True),
        "ollama:localhost:5000/me/m:1b": (len(data), True),
        "ollama:old:1b": (5, True),
    }
    assert locate("ollama:m:1b").read_bytes() == data
    assert "Ollama's own variant" in refusal("ollama:me/m:mlx")


@pytest.mark.parametrize(
    "manifest",
    [
        b"{",
        b'{"layers": null}',
        b'{"layers": [7]}',
        b'{"manifests": [7, {}, {"digest": "../../x"}]}',
        b'{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "../../x"}]}',
    ],
    ids=["cut", "null", "number", "list", "path"],
)
def test_a_damaged_manifest_is_passed_over(tmp_path, manifest):
    put(tmp_path / "ollama/manifests/registry.ollama.ai/library/m/1b", manifest)
    assert listed() == {}


def gguf_bytes(path, architecture, tensor):
    return write_header(path, architecture, tensors=[tensor]).read_bytes()


@pytest.mark.parametrize(
    ("name", "header", "remedy"),
    [
        ("glm-4.7-flash/q8_0", ("glm4moelite", "output.weight"), "`ouzel pull glm-4.7-flash`"),
        ("mine/latest", ("glm4moelite", "output.weight"), "`ouzel pull glm-4.7-flash`"),
        ("qwen3-vl/30b", ("qwen3vlmoe", "v.blk.0.norm1.weight"), "`ouzel pull` with one of"),
    ],
)
def test_ollamas_untranslated_layouts_are_refused_by_name(tmp_path, name, header, remedy):
    blob = put_ollama(tmp_path / "ollama", name, gguf_bytes(tmp_path / "m.gguf", *header))
    assert remedy in refusal(f"ollama:{name.replace('/', ':')}")
    assert "Ollama's own variant" in refusal(blob)


@pytest.mark.parametrize("kinds", [("tensor", "tensor"), ("model", "adapter")], ids="+".join)
def test_weights_in_several_layers_are_refused(tmp_path, kinds):
    put_ollama(tmp_path / "ollama", "gemma4/26b-mlx", b"x", kinds)
    assert "`ouzel pull gemma4-26b`" in refusal("ollama:gemma4:26b-mlx")


def test_what_a_modelfile_sets_is_not_left_out_in_silence(tmp_path, mixed_gguf, caplog):
    put_ollama(tmp_path / "ollama", "plain/1b", mixed_gguf.read_bytes())
    put_ollama(tmp_path / "ollama", "pirate/1b", mixed_gguf.read_bytes(), ["model", "system"])
    assert locate("ollama:plain:1b") == locate("ollama:pirate:1b")
    (line,) = caplog.messages
    assert line.startswith("ollama:pirate:1b runs without its Modelfile's SYSTEM;")
