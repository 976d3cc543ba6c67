"""Every architecture against transformers, from the files that llama.cpp's tools write."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint
from tests import tiny
from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, folders, llama_cpp
from tests.families.checks import (
    FLOAT32_ERROR,
    assert_matches,
    assert_same_bits_however_computed,
    assert_within_rounding,
    drive,
)

pytestmark = pytest.mark.slow


class Converted(NamedTuple):
    path: Path
    logits: np.ndarray  # transformers', from the folder that was converted


def conversions():
    for name, family in FAMILIES.items():
        for layout, options in family.gguf_layouts.items():
            yield pytest.param((family, folders.write_published, options), id=f"{name}-{layout}")
        options = family.gguf_layouts["plain"]
        yield pytest.param((family, folders.write_text_only, options), id=f"{name}-text-only")


@pytest.fixture(scope="module", params=list(conversions()))
def converted(request, peer, tmp_path_factory):
    family, write, options = request.param
    folder = write(tmp_path_factory.mktemp("converted") / "tiny", family, **family.for_llama_cpp)
    logits = tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    return Converted(llama_cpp.convert(peer, folder, options), logits)


@pytest.fixture(scope="module", params=FAMILIES)
def quantized(request, peer, tmp_path_factory):
    family, folder = FAMILIES[request.param], tmp_path_factory.mktemp("quantized") / "tiny"
    folders.write_published(folder, family, **family.for_llama_cpp | family.for_quantizing)
    path = llama_cpp.convert(peer, folder, family.gguf_layouts["plain"])
    return llama_cpp.quantize(peer, path, "Q4_K_M")


def test_a_loaded_model_matches_transformers(converted):
    with ouzel.load(converted.path, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), converted.logits, FLOAT32_ERROR)


def test_the_reference_matches_transformers(converted):
    assert_matches(converted.path, converted.logits, threads=None)


def test_the_native_core_matches_transformers(converted, instruction_set):
    assert_matches(converted.path, converted.logits)


def test_logits_are_identical_however_they_are_computed(converted, instruction_set):
    assert_same_bits_however_computed(converted.path)


def test_mixed_weight_types_stay_near_the_reference(quantized, instruction_set):
    types = {tensor.type.name for tensor in open_checkpoint(quantized).tensors.values()}
    assert types >= {"F32", "Q4_K", "Q6_K"}
    expected = drive(quantized, threads=None).logits(TOKENS)
    assert_within_rounding(drive(quantized).logits(TOKENS), expected)


def test_quantized_logits_are_identical_however_they_are_computed(quantized, instruction_set):
    assert_same_bits_however_computed(quantized)
