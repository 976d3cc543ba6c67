import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from ouzel.chat.loading import load_tokenizer
from ouzel.formats import open_checkpoint, read_floats, read_text
from ouzel.hub import cache_folder, locate, model_headers
from tests import tiny
from tests.formats.files import write_gguf, write_safetensors
from tests.hub.mock import refusal
from tests.tokenizer.scripts import write_kimi


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "published").mkdir()
    return tmp_path / "published"


def places(checkpoint):
    return {
        name: [
            (part.type, part.shape, part.offset, Path(part.source.name).name, part.source.size)
            for part in (tensor, *tensor.planes)
        ]
        for name, tensor in checkpoint.tensors.items()
    }


def write_long_header(folder):
    def fill(writer):
        writer.add_array("words", [f"{number:0500}" for number in range(5000)])
        writer.add_tensor("large", np.zeros(3 << 20, np.float32))

    return write_gguf(folder / "m-Q4_0.gguf", fill)[0]


def write_mlx(folder):
    scales = np.ones((4, 2), np.float16)
    codes = {"m.weight": np.zeros((4, 16), np.uint32), "m.scales": scales, "m.biases": scales}
    save_file(codes, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization": {"bits": 4, "group_size": 64}}))


def write_mxfp4(folder):
    codes = {"m_blocks": np.zeros((4, 2, 16), np.uint8), "m_scales": np.ones((4, 2), np.uint8)}
    save_file(codes, folder / "model.safetensors")
    config = {"quantization_config": {"quant_method": "mxfp4"}}
    (folder / "config.json").write_text(json.dumps(config))


WRITERS = {
    "gguf": lambda folder: write_gguf(folder / "m-Q4_0.gguf"),
    "split": lambda folder: write_gguf(folder / "m-Q4_0.gguf", split_max_tensors=1),
    "safetensors": write_safetensors,
    "shards": lambda folder: write_safetensors(folder, sharded=True),
    "mlx": write_mlx,
    "mxfp4": write_mxfp4,
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("lists_hashes", [True, False])
def test_the_headers_have_the_tensors_of_the_real_files(hub, folder, kind, lists_hashes):
    WRITERS[kind](folder)
    hub.publish_folder(folder)
    hub.lists_hashes = lists_hashes
    real = open_checkpoint(folder)
    with model_headers("org/tiny") as found:
        assert (found.name, found.path) == ("org/tiny", None)
        assert found.download_bytes == sum(map(len, hub.files.values()))
        assert places(found.open()) == places(real)
        assert pickle.loads(pickle.dumps(found)).open().metadata == real.metadata
    assert sorted(hub.fetched) == sorted(hub.files)
    assert not cache_folder().exists()


def test_only_the_header_is_fetched_and_nothing_is_left(hub, folder, tmp_path, monkeypatch):
    path = write_long_header(folder)
    hub.publish_folder(folder)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with model_headers("org/tiny:Q4_0") as found:
        checkpoint = found.open()
        assert list(checkpoint.metadata["words"]) == list(open_checkpoint(path).metadata["words"])
        assert 0.5 < read_floats(checkpoint.tensors["norm"]).min() < 2
    assert hub.sent_bytes[path.name] < 5 << 20
    assert len(hub.fetched) <= 3
    assert not any((tmp_path / "temporary").iterdir())


def test_a_folders_template_comes_whole(hub, folder):
    write_safetensors(folder)
    (folder / "chat_template.jinja").write_text("x" * 100_000)
    hub.publish_folder(folder)
    with model_headers("org/tiny") as found:
        assert read_text(found.open().companions["chat_template.jinja"]) == "x" * 100_000


@pytest.mark.slow
def test_another_process_records_the_model_without_the_client(hub, folder):
    tiny.write_gguf(folder / "m-Q8_0.gguf", ["Q8_0"], split=20)
    hub.publish_folder(folder)
    script = (
        "import pickle, sys; from ouzel.models import record_model; "
        "from ouzel.chat.loading import load_tokenizer; "
        "checkpoint = pickle.load(sys.stdin.buffer).open(); record_model(checkpoint); "
        "ids = load_tokenizer(checkpoint).encode('x'); "
        "print(len(ids), 'huggingface_hub.hf_api' in sys.modules)"
    )
    with model_headers("org/tiny") as found:
        output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(found))
    assert output.split() == [b"1", b"False"]


def test_a_model_that_is_here_needs_no_request(hub, folder):
    write_gguf(folder / "m-Q4_0.gguf")
    hub.publish_folder(folder)
    path = locate("org/tiny")
    hub.forget()
    with model_headers("org/tiny") as found:
        assert (found.path, found.download_bytes, hub.requests) == (path, 0, [])
        assert found.open().name == str(path)


def enter(model):
    with model_headers(model):
        pass


def test_a_gated_model_is_explained_as_for_a_download(hub):
    hub.publish("m-Q4_0.gguf")
    hub.refusals["m-Q4_0.gguf"] = (401, "GatedRepo")
    assert refusal("org/tiny", enter) == refusal("org/tiny")


def test_a_server_without_ranges_is_refused(hub, folder):
    write_long_header(folder)
    hub.publish_folder(folder)
    hub.has_ranges = False
    assert "no byte ranges" in refusal("org/tiny", enter)


def test_a_damaged_header_goes_by_its_name_on_the_hub(hub):
    hub.publish("m-Q4_0.gguf")
    assert refusal("org/tiny", enter).startswith("org/tiny/m-Q4_0.gguf is not a GGUF file")


def test_the_headers_have_kimis_tokenizer(hub, folder):
    real = load_tokenizer(write_kimi(folder))
    hub.publish_folder(folder)
    with model_headers("org/tiny") as found:
        assert load_tokenizer(found.open()).encode("水獺 otter") == real.encode("水獺 otter")
