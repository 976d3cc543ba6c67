import pytest

from ouzel import _native


def test_beside_a_tuned_set_every_set_claims_the_same_bits():
    """Tests of the bits skip a set without `has_fma`, so a wrong flag would silence them."""
    *tuned, portable = _native.available_kernels()
    if not tuned:
        pytest.skip("only the portable kernels run here")
    assert [kernels.name for kernels in (*tuned, portable) if not kernels.has_fma] == []
