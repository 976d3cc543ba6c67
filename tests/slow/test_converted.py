"""Every architecture in the mix of weight types that llama.cpp's quantizer gives it."""

import pytest

from ouzel.formats import open_checkpoint
from tests.families import FAMILIES, TOKENS, folders, llama_cpp
from tests.families.checks import assert_same_bits_however_computed, assert_within_rounding, drive

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=FAMILIES)
def quantized(request, peer, tmp_path_factory):
    family, folder = FAMILIES[request.param], tmp_path_factory.mktemp("quantized") / "tiny"
    folders.write_published(folder, family, **family.for_llama_cpp | family.for_quantizing)
    path = llama_cpp.convert(peer, folder, family.gguf_layouts["plain"])
    return llama_cpp.quantize(peer, path, "Q4_K_M")


def test_mixed_weight_types_stay_near_the_reference(quantized, instruction_set):
    types = {tensor.type.name for tensor in open_checkpoint(quantized).tensors.values()}
    assert types >= {"F32", "Q4_K"}
    assert types & {"Q6_K", "Q8_0"}  # the second for rows that are not whole blocks of the first
    expected = drive(quantized, threads=None).logits(TOKENS)
    assert_within_rounding(drive(quantized).logits(TOKENS), expected)


def test_quantized_logits_are_identical_however_they_are_computed(quantized, instruction_set):
    assert_same_bits_however_computed(quantized)
