"""The `.scale` tensors of GGUF, which llama.cpp multiplies each product by."""

import numpy as np
import pytest

import ouzel
from ouzel.formats import open_checkpoint, read_floats
from tests import tiny

FACTORS = np.array([0.5, 3, -2], np.float32)


def write(tmp_path, scales, keys=None):
    def edit(tensors):
        tensors.update({f"blk.0.{name}": ("F32", values) for name, values in scales.items()})

    path = tmp_path / f"{len(scales)}.gguf"
    return tiny.write_gguf(path, ["NVFP4"], layers=1, experts=3, edit=edit, keys=keys)


def test_a_matrix_and_each_expert_take_their_factor(tmp_path):
    scales = {"attn_q.scale": FACTORS[1:2], "ffn_down_exps.scale": FACTORS}
    scales |= {"attn_q.input_scale": FACTORS[:1], "attn_k.k_scale": FACTORS[:1]}
    plain, scaled = (open_checkpoint(write(tmp_path, own)).tensors for own in ({}, scales))
    assert scaled.keys() == plain.keys()

    query, down = "blk.0.attn_q.weight", "blk.0.ffn_down_exps.weight"
    np.testing.assert_array_equal(read_floats(scaled[query]), 3 * read_floats(plain[query]))
    expected = FACTORS[:, None, None] * read_floats(plain[down])
    np.testing.assert_array_equal(read_floats(scaled[down]), expected)
    rows = scaled[down].between(1, 3).at(1).between(5, 9)
    np.testing.assert_array_equal(read_floats(rows), expected[2, 5:9])


def test_a_scale_of_another_shape_is_refused(tmp_path):
    with pytest.raises(ouzel.ModelError, match=r"blk\.0\.ffn_up_exps\.scale"):
        ouzel.load(write(tmp_path, {"ffn_up_exps.scale": FACTORS[:2]}))


def test_rotated_weights_are_refused(tmp_path):
    with pytest.raises(ouzel.ModelError, match="Hadamard"):
        open_checkpoint(write(tmp_path, {}, {"prism.hadamard.version": 1}))
