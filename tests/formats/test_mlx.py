"""MLX folders, against the `mlx` package's quantizer and mlx-lm's converter and models."""

import functools
import shutil

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint, read_floats
from tests.driving import assert_close, assert_same_bits
from tests.families import FAMILIES, TOKENS, case, folders, mlx_folders
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_same_bits_however_computed,
    assert_within_rounding,
    drive,
)
from tests.families.shards import read_shards, write_shards

DECODING_ERROR = 2e-7  # of the values' range: MLX may round scale * code + bias once, or twice
FAMILY = "gemma4-moe"  # for claims that do not depend on the architecture
ONE_QUICK = [case(name, name, name == FAMILY) for name in mlx_folders.FAMILIES]
MODULE = "language_model.model.layers.1.experts.switch_glu.up_proj"  # [3, 192, 256] in that family


@pytest.fixture(scope="module", autouse=True)
def mx():
    return mlx_folders.require_mlx()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    @functools.cache
    def write(family):
        return mlx_folders.write_source(tmp_path_factory.mktemp(family), FAMILIES[family])

    return write


@pytest.fixture(scope="module")
def converted(source, tmp_path_factory):
    @functools.cache
    def write(family, variant):
        return mlx_folders.VARIANTS[variant](
            source(family), tmp_path_factory.mktemp("mlx") / "tiny"
        )

    return write


@pytest.fixture(
    scope="module",
    params=[
        case((family, variant), f"{family}-{variant}", "moe" in family and variant == "mixed")
        for family in mlx_folders.FAMILIES
        for variant in mlx_folders.VARIANTS
    ],
)
def folder(request, converted):
    return converted(*request.param)


@pytest.fixture(scope="module")
def expected(folder):
    return mlx_folders.mlx_logits(folder, TOKENS)


@pytest.fixture
def copy(converted, tmp_path):
    return shutil.copytree(converted(FAMILY, "4bit-64-bfloat16"), tmp_path / "copy")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("group_size", mlx_folders.GROUPS)
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_tensors_decode_as_mlx_decodes_them(mx, tmp_path, bits, group_size, dtype):
    settings = {"bits": bits, "group_size": group_size}
    shapes = {"row": (1, group_size), "matrix": (33, 384), "experts": (3, 31, 640)}
    stored, expected = {}, {}
    for module, shape in shapes.items():
        values = mx.array(np.random.default_rng(0).normal(size=shape), getattr(mx, dtype))
        weight, scales, biases = mx.quantize(values, **settings)
        stored |= {f"{module}.weight": weight, f"{module}.scales": scales}
        stored |= {f"{module}.biases": biases}
        widened = scales.astype(mx.float32), biases.astype(mx.float32)
        expected[f"{module}.weight"] = np.array(mx.dequantize(weight, *widened, **settings))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), stored, {"format": "mlx"})
    folders.write_config(tmp_path, {"model_type": "tiny", "quantization": settings})

    tensors = open_checkpoint(tmp_path).tensors
    assert tensors.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(read_floats(tensors[name]), values, DECODING_ERROR)


@pytest.mark.parametrize(
    ("mode", "bits", "group_size"), [("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)]
)
def test_minifloats_decode_as_mlx_decodes_them(mx, tmp_path, mode, bits, group_size):
    settings, rng = {"mode": mode, "bits": bits, "group_size": group_size}, np.random.default_rng(0)
    values = rng.normal(size=(3, 31, 96)) * 2 ** rng.uniform(-8, 8, (3, 31, 1))
    weight, scales = mx.quantize(mx.array(values), **settings)
    mx.save_safetensors(
        str(tmp_path / "model.safetensors"), {"m.weight": weight, "m.scales": scales}
    )
    folders.write_config(tmp_path, {"model_type": "tiny", "quantization": settings})

    [tensor] = open_checkpoint(tmp_path).tensors.values()
    expected = mx.dequantize(weight, scales, dtype=mx.float32, **settings)
    np.testing.assert_array_equal(read_floats(tensor), np.array(expected))


def test_the_reference_matches_mlx_lm(folder, expected):
    assert_close(drive(folder, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)


@pytest.mark.slow
@pytest.mark.parametrize("name", mlx_folders.OTHER_FAMILIES)
def test_the_other_families_match_mlx_lm(tmp_path, name):
    source = mlx_folders.write_source(tmp_path / "source", mlx_folders.OTHER_FAMILIES[name])
    folder = mlx_folders.convert(source, tmp_path / "mlx", "float32", q_bits=4, q_group_size=32)
    expected = mlx_folders.mlx_logits(folder, TOKENS)
    assert_close(drive(folder, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)
    assert_within_rounding(drive(folder).logits(TOKENS), expected)


def test_a_loaded_model_stays_near_mlx_lm(folder, expected, instruction_set):
    with ouzel.load(folder, kv_type="float32") as model:
        logits = model.logits(TOKENS)
    if "quantization" in folders.read_config(folder):
        assert_within_rounding(logits, expected)
    else:
        assert_close(logits, expected, FLOAT32_ERROR)


@pytest.mark.parametrize("variant", ["mixed", "scattered"])
@pytest.mark.parametrize("family", ["gemma4-moe", "qwen3_5-moe"])
def test_logits_are_identical_however_they_are_computed(
    converted, family, variant, instruction_set
):
    assert_same_bits_however_computed(converted(family, variant))


@pytest.mark.parametrize("family", ONE_QUICK)
def test_odd_offsets_and_other_shards_change_nothing(converted, family, instruction_set):
    scattered, plain = (converted(family, variant) for variant in ("scattered", "4bit-64-bfloat16"))
    assert_same_bits(drive(scattered).logits(TOKENS), drive(plain).logits(TOKENS))


def assert_matches_mlx_lm(folder):
    expected = mlx_folders.mlx_logits(folder, TOKENS)
    assert_close(drive(folder, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)
    assert_within_rounding(drive(folder).logits(TOKENS), expected)
    assert_same_bits_however_computed(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        *[{"q_mode": mode} for mode in ("mxfp4", "nvfp4", "mxfp8")],
        *[{"q_bits": bits} for bits in (2, 3, 5, 6)],
        {"quant_predicate": "mixed_4_6", "q_group_size": 64},
    ],
    ids=str,
)
def test_the_other_modes_and_widths_match_mlx_lm(source, tmp_path, options):
    assert_matches_mlx_lm(mlx_folders.convert(source(FAMILY), tmp_path / "tiny", **options))


@pytest.mark.slow
def test_gpt_oss_may_have_experts_in_mxfp4_and_the_rest_affine(tmp_path):
    def choose(path, module):
        return ".experts." in path or {"bits": 8, "group_size": 32, "mode": "affine"}

    source = mlx_folders.write_source(tmp_path / "source", mlx_folders.OTHER_FAMILIES["gpt_oss"])
    folder = mlx_folders.convert(source, tmp_path / "mlx", q_mode="mxfp4", quant_predicate=choose)
    assert {"FP4", "AFFINE8"} < {one.type.name for one in open_checkpoint(folder).tensors.values()}
    assert_matches_mlx_lm(folder)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"bits": 1}, "with 1 bits"),
        ({"mode": "mxfp6"}, "mxfp6"),
        ({"mode": "mxfp4", "group_size": 64}, "groups of 64"),
        ({"mode": "mxfp4", "group_size": 32}, "no matrix of bytes"),
    ],
)
def test_unknown_or_wrong_modes_and_widths_are_refused(copy, override, message):
    config = folders.read_config(copy)
    config["quantization"][MODULE] = override
    folders.write_config(copy, config)
    with pytest.raises(ouzel.ModelError, match=message):
        ouzel.load(copy)


@pytest.mark.parametrize("part", ["weight", "scales", "biases"])
def test_a_module_that_lacks_a_part_is_refused(copy, part):
    entries = read_shards(copy)
    del entries[f"{MODULE}.{part}"]
    write_shards(copy, entries, writer="mlx")
    with pytest.raises(ouzel.ModelError, match=MODULE.removeprefix("language_model.model.")):
        ouzel.load(copy)


@pytest.mark.parametrize(
    "changes",
    [
        {"scales": {"shape": (3, 96, 4)}, "biases": {"shape": (3, 96, 4)}},
        {"scales": {"shape": (3, 192, 3)}, "biases": {"shape": (3, 192, 3)}},
        {"scales": {"shape": ()}},
        {"biases": {"shape": (3, 192, 2)}},
        {"biases": {"shape": (576, 4)}},
        {"weight": {"shape": (3, 192, 31)}},
        {"weight": {"shape": (2, 192, 32)}},
        {"weight": {"dtype": "F32"}},
        {"scales": {"dtype": "U8"}},
    ],
    ids=str,
)
def test_parts_that_disagree_are_refused(copy, changes):
    entries = read_shards(copy)
    for part, fields in changes.items():
        entries[f"{MODULE}.{part}"] = entries[f"{MODULE}.{part}"]._replace(data=None, **fields)
    write_shards(copy, entries, writer="mlx")
    with pytest.raises(ouzel.ModelError, match=MODULE.removeprefix("language_model.model.")):
        ouzel.load(copy)


def test_an_override_that_disagrees_with_the_shapes_is_refused(copy):
    config = folders.read_config(copy)
    for key in ("quantization", "quantization_config"):
        config[key][MODULE] = {"bits": 8, "group_size": 64}
    folders.write_config(copy, config)
    with pytest.raises(ouzel.ModelError, match=MODULE.removeprefix("language_model.model.")):
        ouzel.load(copy)
