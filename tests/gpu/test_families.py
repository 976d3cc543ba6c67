"""The families whose oracle is llama.cpp, against NumPy: a machine with a GPU seldom has that."""

import pytest

from tests.driving import Driver
from tests.families import FAMILIES, TOKENS, folders
from tests.families.checks import assert_matches, assert_same_bits_however_computed, drive


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.shapes])
def test_it_matches_numpy_with_the_same_bits_however_computed(gpu, monkeypatch, tmp_path, name):
    folder = folders.write_published(tmp_path, FAMILIES[name])
    monkeypatch.setattr(Driver, "gpu", gpu)
    assert_matches(folder, drive(folder, threads=None).logits(TOKENS))
    assert_same_bits_however_computed(folder)
