"""The folders of compressed-tensors and ModelOpt: their values, and what is refused."""

import itertools
import json
import random

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from ouzel.errors import ModelError
from ouzel.formats import open_checkpoint, read_floats
from tests.families.compressed import MODELOPT, SCHEMES, as_modelopt, compress, settings
from tests.formats.files import refusal

ROUNDING = 3e-7  # the factor comes last and as a reciprocal, where the library divides the scales


@pytest.fixture
def write(tmp_path):
    def write(parts, quantization, others=()):
        tensors = {f"m.{end}": part for end, part in parts.items() if part is not None}
        save_file(tensors | dict(others), tmp_path / "model.safetensors")
        (tmp_path / "config.json").write_text(json.dumps({"quantization_config": quantization}))
        return tmp_path

    return write


def matrix():
    torch.manual_seed(0)
    return torch.randn(96, 192) * torch.randn(96, 12).mul(2).exp2().repeat_interleave(16, 1)


def only_matrix(folder):
    tensors = open_checkpoint(folder).tensors
    assert list(tensors) == ["m.weight"]
    return tensors["m.weight"]


def nvfp4(**changes):
    codes, scales = torch.zeros(8, 32, dtype=torch.uint8), torch.ones(8, 4).to(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale": scales, "weight_scale_2": torch.tensor(2.0)} | changes


def int4(**changes):
    codes = torch.zeros(8, 8, dtype=torch.int32)
    return {"weight_packed": codes, "weight_scale": torch.ones(8, 2)} | changes


def changed(name, **weights):
    config = settings(name)
    config["config_groups"][name]["weights"] = SCHEMES[name][1] | weights
    return config


@pytest.mark.slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_rows_decode_as_in_compressed_tensors(write, scheme):
    parts, expected = compress(matrix(), scheme)
    whole = only_matrix(write(parts, settings(scheme)))
    for start, stop in [(0, 96), (3, 4), (13, 70)]:
        rows = whole.between(start, stop)
        np.testing.assert_allclose(read_floats(rows), expected[start:stop], ROUNDING)
        last = rows.at(stop - start - 1)
        np.testing.assert_allclose(read_floats(last), expected[stop - 1], ROUNDING)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["int4, zero points", "int8, zero points"])
def test_the_stored_shape_decides_between_widths_that_take_the_same_bytes(write, scheme):
    parts, expected = compress(matrix(), scheme)
    folder = write(parts, settings("int4, zero points", "int8, zero points"))
    np.testing.assert_array_equal(read_floats(only_matrix(folder)), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "quantization"), list(itertools.product(("nvfp4", "fp8"), (MODELOPT, None)))
)
def test_modelopt_stores_the_same_values(write, scheme, quantization):
    parts, expected = compress(matrix(), scheme)
    folder = write(as_modelopt(parts) | {"k_scale": torch.tensor(1.0)}, quantization)
    np.testing.assert_allclose(read_floats(only_matrix(folder)), expected, ROUNDING)


def test_a_row_of_block_scales_is_not_taken_for_a_scale_for_each_row(write):
    codes, scales = torch.ones(4, 512).to(torch.float8_e4m3fn), torch.tensor([[1.0, 2, 3, 4]])
    config = changed("fp8 in blocks", block_structure=[128, 128])
    decoded = read_floats(only_matrix(write({"weight": codes, "weight_scale": scales}, config)))
    np.testing.assert_array_equal(decoded, np.tile(np.repeat([1, 2, 3, 4], 128), (4, 1)))


@pytest.mark.parametrize(
    ("part", "shape", "quantization"),
    [
        ("weight_scale", (2, 1, 3, 1), MODELOPT | {"quant_algo": "FP8_PB_WO"}),
        ("weight_scale_inv", (2, 3), MODELOPT | {"quant_algo": "FP8_BLOCK_SCALES"}),
        # NVIDIA's DeepSeek V4 keeps the release's method, blocks and names outside its experts.
        ("scale", (2, 3), MODELOPT | {"quant_method": "fp8", "weight_block_size": [32, 32]}),
    ],
)
def test_modelopts_fp8_in_blocks_is_decoded_beside_nvfp4(write, part, shape, quantization):
    scales, block = np.arange(1, 7, dtype=np.float32), quantization.get("weight_block_size")
    expected = np.kron(scales.reshape(2, 3), np.ones(block or (128, 128), np.float32))
    parts = {"weight": torch.ones(expected.shape).to(torch.float8_e4m3fn)}
    parts[part] = torch.tensor(scales).view(shape)
    expert = {f"expert.{end}": tensor for end, tensor in nvfp4().items()}
    tensors = open_checkpoint(write(parts, quantization, expert)).tensors
    assert {n: t.type.name for n, t in tensors.items()} == {
        "m.weight": "FP8",
        "expert.weight": "FP4_16",
    }
    np.testing.assert_array_equal(read_floats(tensors["m.weight"]), expected)


def test_the_method_of_a_module_that_is_skipped_refuses_nothing(write):
    layers = {"mtp.layers.0.mlp.experts": {"quant_algo": "W4A8_AWQ"}}
    assert only_matrix(write(nvfp4(), MODELOPT | {"quantized_layers": layers})).shape == (8, 64)


def test_nvfp4s_scales_have_the_values_of_torchs_type(write):
    scales = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn).view(64, 4)
    ones = torch.full((64, 32), 0x22, dtype=torch.uint8)
    actual = read_floats(only_matrix(write(nvfp4(weight=ones, weight_scale=scales), MODELOPT)))
    expected = 2 * scales.float().repeat_interleave(16, 1).numpy()
    np.testing.assert_array_equal(actual[~np.isnan(expected)], expected[~np.isnan(expected)])


def test_a_table_of_ngrams_and_its_one_scale_are_left_to_the_model(write):
    parts = {"ngram_embedding.shard_0.weight": torch.ones(3, 32).to(torch.float8_e4m3fn)}
    parts["ngram_embedding.weight_scale"] = torch.tensor([3.0])
    assert set(open_checkpoint(write(parts, MODELOPT)).tensors) == {f"m.{end}" for end in parts}


@pytest.mark.parametrize(
    ("quantization", "cause"),
    [
        (MODELOPT | {"quant_algo": "W4A8_AWQ"}, "'quant_algo' set to 'W4A8_AWQ'"),
        (MODELOPT | {"quant_method": "fp8", "quant_algo": "INT4_AWQ"}, "'INT4_AWQ'"),
        (MODELOPT | {"quantized_layers": {"m": {"quant_algo": "NVFP4_AWQ"}}}, "'NVFP4_AWQ'"),
        (settings("int4") | {"transform_config": {"config_groups": {}}}, "transform_config"),
        (settings("int4") | {"sparsity_config": {"format": "sparse-bitmask"}}, "sparsity_config"),
        (settings("int4") | {"config_groups": {"g": {"weights": {}, "format": "lut"}}}, "'lut'"),
        (changed("int4", actorder="group"), "'actorder' set to 'group'"),
        (changed("int4", num_bits=3), "'num_bits' set to 3"),
        (changed("int4", group_size=16), "'group_size' set to 16"),
        (changed("fp8", type="int"), "'type' set to 'int'"),
        (changed("nvfp4", symmetric=False), "'symmetric' set to False"),
    ],
)  # fmt: skip
def test_other_settings_are_refused_by_name(write, quantization, cause):
    assert cause in refusal(write({}, quantization))


@pytest.mark.parametrize(
    ("parts", "quantization", "cause"),
    [
        (nvfp4(weight_scale=None), MODELOPT, "lacks its weight_scale;"),
        (nvfp4(weight_scale_2=None), MODELOPT, "lacks its weight_scale_2 or weight_global_scale"),
        (nvfp4(weight_scale_2=torch.ones(2)), MODELOPT, "'m.weight_scale_2' is F32 [2]"),
        (nvfp4(weight_scale=torch.ones(8, 4)), MODELOPT, "'m.weight_scale' is F32 [8, 4]"),
        (int4(weight_scale=torch.ones(8, 1)), settings("int4"), "'m.weight_scale' is F32 [8, 1]"),
        (int4(), changed("int4", symmetric=False), "lacks its weight_zero_point"),
        (int4(weight_zero_point=torch.ones(8, 2).char()), settings("int4"), "is I8 [8, 2]"),
        (int4(weight=torch.ones(8, 64)), settings("int4"), "both quantized and not"),
    ],
)
def test_missing_or_damaged_parts_are_refused(write, parts, quantization, cause):
    assert cause in refusal(write(parts, quantization))


def test_any_mix_of_types_and_shapes_decodes_or_is_refused(write):
    chance, decoded = random.Random(0), 0
    types = [torch.uint8, torch.int32, torch.float32, torch.float8_e4m3fn]
    shapes = [(), (1,), (8,), (1, 2), (8, 1), (8, 2), (8, 4), (8, 8), (8, 32), (2, 8, 4)]
    for _ in range(150):
        parts = chance.choice([nvfp4, int4])()
        for end in chance.sample([*parts, "weight_zero_point", "weight_shape"], 1):
            parts[end] = torch.ones(chance.choice(shapes)).to(chance.choice(types))
        try:
            opened = open_checkpoint(write(parts, settings("int4", "int8"))).tensors.values()
            decoded += sum(read_floats(tensor).shape == tensor.shape for tensor in opened)
        except ModelError as error:
            assert str(error).isprintable()  # noqa: PT017
    assert decoded
