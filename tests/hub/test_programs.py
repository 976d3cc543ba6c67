import json

import gguf
import numpy as np
import pytest

import ouzel
from ouzel.hub import locate
from ouzel.hub.programs import program_models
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


@pytest.mark.parametrize(
    "manifest",
    [
        b"{",
        b'{"layers": null}',
        b'{"layers": [7]}',
        b'{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "../../x"}]}',
    ],
    ids=["cut", "null", "number", "path"],
)
def test_a_damaged_manifest_is_passed_over(tmp_path, manifest):
    put(tmp_path / "ollama/manifests/registry.ollama.ai/library/m/1b", manifest)
    assert listed() == {}


def gguf_bytes(path, architecture, layers, tensor, sections):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(layers)
    writer.add_rope_dimension_sections([1] * sections)
    writer.add_tensor(tensor, np.ones(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "header", "remedy"),
    [
        ("gemma4/latest", ("gemma4", 30, "v.blk.0.ln1.weight", 4), "`ouzel pull gemma4-26b`"),
        ("qwen3.6/35b-a3b", ("qwen35moe", 40, "output.weight", 3), "`ouzel pull qwen3.6-35b`"),
        ("mine/latest", ("qwen35moe", 48, "blk.0.ssm_dt", 4), "`ouzel pull qwen3.5-122b`"),
        ("gpt-oss/latest", ("gptoss", 24, "output.weight", 4), "`ouzel pull gpt-oss-20b`"),
        ("glm-4.7-flash/q8_0", ("glm4moelite", 1, "output.weight", 4), "pull glm-4.7-flash`"),
        ("mine/latest", ("gptoss", 2, "output.weight", 4), "`ouzel pull` with one of"),
    ],
)
def test_ollamas_dialects_are_refused_by_name(tmp_path, name, header, remedy):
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
