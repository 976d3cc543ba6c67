"""Models from compressed-tensors and ModelOpt, against transformers on their decoded values."""

import pytest

from ouzel.formats import open_checkpoint
from tests import tiny
from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, folders, llama_cpp
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_same_bits_however_computed,
    assert_within_rounding,
    drive,
)
from tests.families.compressed import write_compressed

pytestmark = pytest.mark.slow


def write(root, family, *schemes, is_modelopt):
    """The quantized folder, and transformers' logits."""
    folder, decoded = root / "tiny", root / "decoded"
    write_compressed(folder, decoded, FAMILIES[family], *schemes, is_modelopt=is_modelopt)
    return folder, tiny.transformers_logits(folders.load_in_transformers(decoded), TOKENS)


def check(path, expected):
    assert_close(drive(path, threads=None).logits(TOKENS), expected, FLOAT32_ERROR)
    assert_within_rounding(drive(path).logits(TOKENS), expected)
    assert_same_bits_however_computed(path)


@pytest.mark.parametrize(
    ("family", "experts", "others", "is_modelopt"),
    [
        ("gemma4-moe", "nvfp4", "fp8", True),
        ("qwen3_moe", "nvfp4", "fp8 by row", False),
        ("qwen3_moe", "mxfp4", "int8", False),
        ("qwen3_5-moe", "int4, zero points", "nvfp4", False),
        ("deepseek_v3", "int4", "int4, zero points", False),
    ],
)
def test_a_folder_matches_transformers(tmp_path, family, experts, others, is_modelopt):
    check(*write(tmp_path, family, experts, others, is_modelopt=is_modelopt))


@pytest.mark.parametrize("family", ["gemma4-moe", "qwen3_moe"])
def test_nvfp4_from_llama_cpps_converter_matches_transformers(peer, tmp_path, family):
    """It stacks the experts' factors, and multiplies Gemma's by those of its router."""
    folder, expected = write(tmp_path, family, "nvfp4", "nvfp4", is_modelopt=True)
    path = llama_cpp.convert(peer, folder, [])
    up = open_checkpoint(path).tensors["blk.2.ffn_up_exps.weight"]
    assert (up.type.name, up.factor.stored.shape) == ("NVFP4", up.shape[:1])
    check(path, expected)
