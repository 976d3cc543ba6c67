import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from ouzel.errors import ModelError
from ouzel.formats import LocalFile, open_checkpoint, read_floats, read_text
from ouzel.formats.safetensors import parse_safetensors
from tests.formats.files import ARRAYS, INDEX, SHARDS, cut, refusal, string, write_safetensors


def header(**changes):
    return json.dumps({"t": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes})


@pytest.mark.parametrize(
    ("sharded", "name"), [(False, ""), (False, "model.safetensors"), (True, ""), (True, SHARDS[1])]
)
def test_a_folder_or_any_of_its_files_reads_back_as_written(tmp_path, sharded, name):
    write_safetensors(tmp_path, sharded=sharded)
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    (tmp_path / "README.md").write_text("not a companion")
    checkpoint = open_checkpoint(tmp_path / name)

    assert (checkpoint.format, checkpoint.metadata) == ("safetensors", {"model_type": "tiny"})
    companions = {name: read_text(source) for name, source in checkpoint.companions.items()}
    assert companions == {"chat_template.jinja": "{{ messages }}"}
    assert checkpoint.tensors.keys() == ARRAYS.keys()
    for tensor_name, array in ARRAYS.items():
        assert np.array_equal(read_floats(checkpoint.tensors[tensor_name]), array)


def test_a_snapshot_of_links_opens(tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    write_safetensors(snapshot, sharded=True)
    for index, path in enumerate(list(snapshot.iterdir())):
        path.symlink_to(path.rename(tmp_path / f"blob{index}"))
    assert open_checkpoint(snapshot / SHARDS[2]).tensors.keys() == ARRAYS.keys()


def test_a_lone_file_may_have_any_name(tmp_path):
    write_safetensors(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "weights.safetensors")
    assert open_checkpoint(tmp_path).tensors.keys() == ARRAYS.keys()


def test_other_types_are_refused_only_on_use(tmp_path):
    write_safetensors(tmp_path)
    arrays = {"positions": np.arange(3, dtype=np.int64), "scalar": np.array(2, np.float32)}
    save_file(arrays, tmp_path / "model.safetensors")
    tensors = open_checkpoint(tmp_path).tensors
    assert read_floats(tensors["scalar"]) == 2
    with pytest.raises(ModelError, match=r"'positions'.* I64; .*BF16"):
        read_floats(tensors["positions"])


@pytest.mark.parametrize("name", [SHARDS[1], INDEX, "config.json"])
def test_a_missing_or_dangling_file_is_named(tmp_path, name):
    write_safetensors(tmp_path, sharded=True)
    (tmp_path / name).unlink()
    assert f"{name} is missing" in refusal(tmp_path)
    (tmp_path / name).symlink_to("gone")
    assert f"{name} is a link to a file that is missing" in refusal(tmp_path)


def test_a_short_shard_says_how_much_is_missing(tmp_path):
    write_safetensors(tmp_path, sharded=True)
    cut(tmp_path / SHARDS[2], 5000)
    assert f"{SHARDS[2]} is truncated: 5,000 bytes are missing" in refusal(tmp_path)
    (tmp_path / SHARDS[2]).write_bytes(string(b"{".ljust(100))[:-30])
    assert "at least 30 bytes are missing" in refusal(tmp_path)


def test_an_index_left_over_from_another_model_is_ignored(tmp_path):
    write_safetensors(tmp_path, sharded=True)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"a": "old.safetensors"}}))
    assert open_checkpoint(tmp_path).tensors.keys() == ARRAYS.keys()
    (tmp_path / SHARDS[1]).unlink()
    assert "is missing" in refusal(tmp_path)


def test_odd_quantization_of_a_skipped_tower_does_no_harm(tmp_path):
    write_safetensors(tmp_path)
    settings = {"bits": 4, "group_size": 64, "mode": None, "vision_tower.mlp": {"bits": 6}}
    (tmp_path / "config.json").write_text(json.dumps({"quantization": settings}))
    assert open_checkpoint(tmp_path).tensors.keys() == ARRAYS.keys()


def test_a_tensor_in_no_shard_or_in_two_is_named(tmp_path):
    write_safetensors(tmp_path, sharded=True)
    save_file({"other": ARRAYS["norm"]}, tmp_path / SHARDS[1])
    assert "holds 'norm'" in refusal(tmp_path)
    save_file({"experts": ARRAYS["norm"]}, tmp_path / SHARDS[1])
    assert "'experts' appears twice" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["optiq/optiq_vision.safetensors", "vision.safetensors"])
@pytest.mark.parametrize("is_present", [False, True])
@pytest.mark.parametrize("tensor", ["vision_tower.norm", "mtp.norm", "model.bias"])
def test_an_index_may_name_a_file_that_only_a_tower_needs(tmp_path, name, is_present, tensor):
    write_safetensors(tmp_path, sharded=True)
    index = json.loads((tmp_path / INDEX).read_text())
    index["weight_map"][tensor] = name
    (tmp_path / INDEX).write_text(json.dumps(index))
    if is_present:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save_file({tensor: ARRAYS["norm"]}, tmp_path / name)
        assert open_checkpoint(tmp_path).tensors.keys() == {*ARRAYS, tensor}
    elif tensor == "model.bias":
        assert name.split("/")[-1] in refusal(tmp_path)
    else:
        assert open_checkpoint(tmp_path).tensors.keys() == ARRAYS.keys()


@pytest.mark.parametrize(
    "shard",
    ["../x", "a/../../x", "/x", "a//x", "a/", "..", "a\\x", "C:x", "x\0", "", "\ud800", 3, []],
)
def test_an_index_cannot_point_outside_its_folder(tmp_path, shard):
    write_safetensors(tmp_path, sharded=True)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"norm": shard}}))
    assert "not a file in the same folder" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config ('gptq')"),
        ({"quantization": {"bits": 7, "group_size": 64}}, "'affine', with 7 bits"),
    ],
)
def test_a_quantized_folder_is_refused_by_name(tmp_path, config, cause):
    write_safetensors(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert cause in refusal(tmp_path)


ABSURD = {
    "not an object": "[]",
    "invalid JSON": "{",
    "more entries": '{"t": [' + "[]," * 2_000_000 + "[]]}",
    "nested": "[" * 100_000,
    "'t' appears twice": '{"t": {}, "t": {}}',
    "no valid type": '{"t": 3}',
    "type and place": header(data_offsets=[-8, 0]),
    "type 'F99'": header(dtype="F99"),
    "shape [2.0]": header(shape=[2.0]),
    "shape [0]": header(shape=[0], data_offsets=[0, 0]),
    "shape [2, 2, 2,": header(shape=[2] * 100_000),
    "8 bytes for the shape": header(shape=[2**40, 2**40]),
    "past the end": header(data_offsets=[2**60, 2**60 + 8]),
}


@pytest.mark.parametrize("cause", ABSURD)
def test_an_absurd_header_is_refused(tmp_path, cause):
    write_safetensors(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(string(ABSURD[cause].encode()) + bytes(8))
    assert cause in refusal(tmp_path)


@pytest.mark.slow
def test_a_shard_may_hold_ten_gigabytes_of_small_experts(tmp_path):
    module = "model.language_model.layers.39.mlp.experts.{}.down_proj.weight_scale_2"
    entries = {
        module.format(n): {"dtype": "F32", "shape": [1, 1], "data_offsets": [4 * n, 4 * n + 4]}
        for n in range(70_000)
    }
    path = tmp_path / "shard.safetensors"
    path.write_bytes(string(json.dumps(entries).encode()) + bytes(4 * len(entries)))
    assert len(parse_safetensors(LocalFile(path))) == len(entries)


def test_an_absurd_header_length_is_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes((2**40).to_bytes(8, "little") + b"{}")
    assert "claims 1,099,511,627,776 bytes" in refusal(tmp_path)
