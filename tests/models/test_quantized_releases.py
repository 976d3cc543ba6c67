"""Releases that come quantized, against their oracles on the values that their codes mean."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, case, llama_cpp
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_same_bits_however_computed,
    assert_within_rounding,
    drive,
)
from tests.families.oracles import expected_logits
from tests.families.quantized import FP4_AND_FP8, FP4_AND_SMALL_BLOCKS, FP8, MXFP4, write_quantized
from tests.families.shards import read_shards, write_shards

LAYOUTS = {
    "qwen3_moe": FP8,
    "qwen3_next": FP8,
    "gpt_oss": MXFP4,
    "deepseek_v3": FP8,
    # As in the real model, a head's rows start inside a block of scales.
    "glm_moe_dsa": FP8 | {"qk_nope_head_dim": 192, "qk_head_dim": 224, "v_head_dim": 256},
    "glm5_next": FP8,
    "deepseek_v4": FP4_AND_FP8,
    "deepseek_v41": FP4_AND_SMALL_BLOCKS,
}
QUICK = ("gpt_oss",)


class Release(NamedTuple):
    folder: Path
    logits: np.ndarray
    converter_options: list[str]


@pytest.fixture(scope="module", params=[case(name, name, name in QUICK) for name in LAYOUTS])
def release(request, tmp_path_factory):
    family, root = FAMILIES[request.param], tmp_path_factory.mktemp("release")
    changes = family.for_llama_cpp | family.for_quantizing | LAYOUTS[request.param]
    write_quantized(root / "stored", root / "decoded", family, **changes)
    options = [option for option in family.gguf_layouts["plain"] if option != "--float-experts"]
    return Release(root / "stored", expected_logits(request, family, root / "decoded"), options)


def test_the_reference_matches_transformers(release):
    assert_close(drive(release.folder, threads=None).logits(TOKENS), release.logits, FLOAT32_ERROR)


def test_the_native_core_is_within_rounding(release, any_kernels):
    assert_within_rounding(drive(release.folder).logits(TOKENS), release.logits)


@pytest.mark.slow
def test_logits_are_identical_however_they_are_computed(release, any_kernels):
    assert_same_bits_however_computed(release.folder)


@pytest.mark.slow
def test_llama_cpp_reads_the_same_values_from_the_codes(release, peer, tmp_path):
    """Its converter keeps 4-bit experts as they are, and may round FP8 to Q8_0."""
    folder = shutil.copytree(release.folder, tmp_path / "tiny")
    write_shards(folder, read_shards(folder), count=1)  # it takes scales to follow their codes
    path = llama_cpp.convert(peer, folder, release.converter_options)
    for threads in (None, 2):
        assert_within_rounding(drive(path, threads=threads).logits(TOKENS), release.logits)
