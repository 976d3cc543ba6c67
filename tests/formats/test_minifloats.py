"""Block-scaled FP8 and MXFP4 folders, against torch's types and other projects' decoders."""

import json
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from ouzel.errors import ModelError
from ouzel.formats import LocalFile, open_checkpoint, read_floats
from ouzel.formats.minifloats import quantization_config
from ouzel.formats.safetensors_folder import read_config
from tests.formats.files import refusal

E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
MXFP4 = {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def write(tmp_path):
    def write(tensors, settings=FP8, **config):
        save_file(tensors, tmp_path / "model.safetensors")
        config = {"quantization_config": settings} | config
        (tmp_path / "config.json").write_text(json.dumps(config))
        return tmp_path

    return write


def any_bytes(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def codes(*shape):
    """Every E4M3 value but NaN."""
    data = any_bytes(*shape)
    return data.where(data & 127 != 127, 0).view(E4M3)


def scales(*shape, dtype=torch.float32):
    return torch.randn(shape).mul(3).exp2().to(dtype)


def exponents(*shape):
    return scales(*shape, dtype=E8M0).view(torch.uint8)


def only_values(folder, name):
    tensors = open_checkpoint(folder).tensors
    assert list(tensors) == [name]
    return read_floats(tensors[name])


def test_codes_and_scales_have_the_values_of_torchs_types(write):
    weight = torch.arange(256, dtype=torch.uint8).view(E4M3).repeat(255, 1)
    scale = torch.arange(255, dtype=torch.uint8).view(E8M0)[:, None].repeat(1, 2)
    folder = write({"m.weight": weight, "m.scale": scale}, FP8 | {"weight_block_size": [1, 128]})
    actual, expected = only_values(folder, "m.weight"), weight.float() * scale[:, :1].float()

    is_number = ~weight[0].float().isnan().numpy()
    np.testing.assert_array_equal(actual[1:, is_number], expected.numpy()[1:, is_number])
    assert actual[127, ~is_number].tolist() == [480, -480]
    assert not actual[0].any()  # 2^-127


@pytest.mark.parametrize("outer", [(), (3,)])
def test_any_range_of_rows_has_its_own_scales(write, outer):
    weight, scale = codes(*outer, 300, 200), scales(*outer, 3, 2)
    expected = (
        weight.float()
        * scale.repeat_interleave(128, -2).repeat_interleave(128, -1)[..., :300, :200]
    )
    whole = open_checkpoint(write({"w": weight, "w_scale_inv": scale})).tensors["w"]
    np.testing.assert_array_equal(read_floats(whole), expected)
    if outer:
        whole, expected = whole.between(1, 3).at(1), expected[2]

    chance = random.Random(0)
    for _ in range(20):
        part, values = whole, expected
        while len(values) > 1:
            start, stop = sorted(chance.sample(range(len(values) + 1), 2))
            part, values = part.between(start, stop), values[start:stop]
            np.testing.assert_array_equal(read_floats(part), values)
            np.testing.assert_array_equal(read_floats(part.at(len(values) - 1)), values[-1])


TRANSFORMERS_LAYOUTS = {
    "F32 scales": lambda: (codes(256, 384), scales(2, 3)),
    "BF16 scales": lambda: (codes(256, 384), scales(2, 3, dtype=torch.bfloat16)),
    "E8M0 scales": lambda: (codes(256, 384), scales(2, 3, dtype=E8M0)),
    "E8M0 scales as bytes": lambda: (codes(256, 384), exponents(2, 3)),
    "a stack": lambda: (codes(3, 256, 128), scales(3, 2, 1)),
    "FP4 in I8": lambda: (any_bytes(5, 48).view(torch.int8), scales(5, 3, dtype=E8M0)),
    "FP4 in F4": lambda: (any_bytes(2, 5, 48).view(torch.float4_e2m1fn_x2), exponents(2, 5, 3)),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", TRANSFORMERS_LAYOUTS)
def test_fp8_folders_decode_as_in_transformers(write, layout):
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    weight, scale = TRANSFORMERS_LAYOUTS[layout]()
    expected = Fp8Dequantize(None)._dequantize_one(weight, scale, torch.float32)
    folder = write({"m.weight": weight, "m.weight_scale_inv": scale})
    np.testing.assert_array_equal(only_values(folder, "m.weight"), expected)


@pytest.mark.slow
def test_gpt_oss_experts_decode_as_in_transformers(write):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks, scale = any_bytes(3, 7, 5, 16), exponents(3, 7, 5)
    expected = convert_moe_packed_tensors(blocks, scale, dtype=torch.float32).transpose(1, 2)
    folder = write({"down_proj_blocks": blocks, "down_proj_scales": scale}, MXFP4)
    np.testing.assert_array_equal(only_values(folder, "down_proj"), expected)


DECODE_IN_CONVERTER = """
import sys, gguf, numpy, safetensors.torch
from conversion.deepseek import DeepseekV4Model

tensors = safetensors.torch.load_file(sys.argv[1] + "/model.safetensors")
model = object.__new__(DeepseekV4Model)
model.model_tensors = {name: (lambda tensor=tensor: tensor) for name, tensor in tensors.items()}
model._dsv4_fp8_dequantized = set()
model.dequant_model()
blocks = model.repack_mxfp4_blocks(tensors["w1.weight"], tensors["w1.scale"])
w1 = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4)
numpy.savez(sys.argv[1] + "/decoded.npz", w1=w1, wkv=model.model_tensors["wkv.weight"]())
"""


@pytest.mark.slow
def test_deepseek_v4_decodes_as_in_llama_cpps_converter(write, peer):
    tensors = {
        "wkv.weight": codes(192, 300), "wkv.scale": scales(2, 3, dtype=E8M0),
        "w1.weight": any_bytes(5, 48).view(torch.int8), "w1.scale": scales(5, 3, dtype=E8M0),
    }  # fmt: skip
    folder, source = write(tensors, FP8 | {"scale_fmt": "ue8m0"}), peer / "llama.cpp"
    paths = {"PYTHONPATH": os.pathsep.join([str(source / "gguf-py"), str(source)])}
    command = [peer / "venv/bin/python", "-B", "-c", DECODE_IN_CONVERTER, folder]
    subprocess.run(command, env=os.environ | paths, check=True)

    opened = open_checkpoint(folder).tensors
    assert set(opened) == {"wkv.weight", "w1.weight"}
    for name, expected in np.load(folder / "decoded.npz").items():
        np.testing.assert_array_equal(read_floats(opened[f"{name}.weight"]), expected)


def test_the_published_configs_are_accepted():
    paths = Path(os.environ.get("OUZEL_PUBLISHED", "/nonexistent")).glob("*.config.json")
    if not (configs := [read_config(LocalFile(path)) for path in paths]):
        pytest.skip("OUZEL_PUBLISHED does not name a folder of configs")
    methods = {(quantization_config(config) or {}).get("quant_method") for config in configs}
    assert methods >= {"fp8", "mxfp4", "compressed-tensors", "modelopt"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(({"quant_method": name}, name) for name in ("awq", "compressed-tensors", "modelopt")),
        ({"quant_algo": "INT4_AWQ"}, "INT4_AWQ"),
        ({"quant_method": ["fp8"]}, "['fp8']"),
        (FP8 | {"fmt": "e5m2"}, "'fmt' set to 'e5m2'"),
        (FP8 | {"activation_scheme": "static"}, "'activation_scheme' set to 'static'"),
        (FP8 | {"weight_per_tensor": True}, "'weight_per_tensor' set to True"),
        (FP8 | {"weight_block_size": None}, "no weight_block_size"),
        ({"quant_method": "fp8"}, "no weight_block_size"),
        (FP8 | {"weight_block_size": [128, 100]}, "[128, 100]"),
        (FP8 | {"kv_cache_scheme": "static"}, "kv_cache_scheme"),
        (MXFP4 | {"group_size": 16}, "group_size"),
    ],
)
def test_other_quantizations_are_refused_by_name(write, settings, cause):
    assert cause in refusal(write({}, settings))
    assert cause in refusal(write({}, None, text_config={"quantization_config": settings}))


DAMAGED = {
    "lacks its scales, 'm.weight_scale_inv' or 'm.scale'": lambda: {"m.weight": codes(2, 32)},
    "lacks its scales, 'm_scales'": lambda: {"m_blocks": any_bytes(2, 3, 16)},
    "no weights in E4M3 or FP4": lambda: {"m.weight_scale_inv": scales(1, 1)},
    "scales 'm.scale', but": lambda: {
        "m.weight": codes(2, 32).view(torch.float8_e5m2), "m.scale": scales(1, 1, dtype=E8M0)
    },
    "shape [], where blocks of 128 by 128 need [1, 1]": lambda: {
        "m": codes(2, 32), "m_scale_inv": scales()
    },
    "shape [1, 1], where blocks of 128 by 128 need [2, 1]": lambda: {
        "m": codes(129, 32), "m_scale_inv": scales(1, 1)
    },
    "blocks of 1 by 32 need [2, 3]": lambda: {
        "m_blocks": any_bytes(2, 3, 16), "m_scales": exponents(2, 6)
    },
    "unsupported type F64": lambda: {"m": codes(2, 32), "m_scale_inv": scales(1, 1).double()},
    "'m' both quantized and not": lambda: {
        "m": scales(2, 32), "m_blocks": any_bytes(2, 1, 16), "m_scales": exponents(2, 1)
    },
}  # fmt: skip


@pytest.mark.parametrize("cause", DAMAGED)
def test_missing_or_damaged_scales_are_refused(write, cause):
    assert cause in refusal(write(DAMAGED[cause]()))


def test_towers_and_multi_token_layers_are_not_checked(write):
    modules = ("model.visual.merger", "mtp.0.e_proj", "model.layers.2.eh_proj")
    tensors = {f"{module}.weight": codes(2, 32) for module in modules}
    assert set(open_checkpoint(write(tensors, num_hidden_layers=2)).tensors) == set(tensors)
    assert "layers.2.eh_proj" in refusal(write(tensors, num_hidden_layers=3))


@pytest.mark.parametrize("tries", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_any_mix_of_names_types_and_shapes_decodes_or_is_refused(write, tries):
    chance, decoded = random.Random(0), 0
    pairs = [("m.weight", "m.scale"), ("m", "m_scale_inv"), ("m_blocks", "m_scales")]
    types = [E4M3, E8M0, torch.int8, torch.uint8]
    shapes = [(), (16,), (1, 1), (1, 16), (2, 1), (2, 16), (1, 1, 16), (1, 1, 1)]
    for _ in range(tries):
        names = chance.choice(pairs)
        tensors = {n: any_bytes(*chance.choice(shapes)).view(chance.choice(types)) for n in names}
        try:
            opened = open_checkpoint(write(tensors)).tensors.values()
            decoded += sum(read_floats(tensor).shape == tensor.shape for tensor in opened)
        except ModelError as error:
            assert str(error).isprintable()  # noqa: PT017
    assert decoded
