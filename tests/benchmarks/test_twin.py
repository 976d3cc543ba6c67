import shutil

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Quant

from benchmarks.twin import gemma, qwen, vocabulary, writing
from benchmarks.twin.weights import ANCHOR, Design, Dice, Matrix, full, linear

SMALL = Design(
    "test",
    {"block_count": 1},
    {
        "norm.weight": full(3, 1),
        "ffn_up_exps.weight": linear(3, 5, 512, quant=Quant.Q4_K),
        "output.weight": linear(7, 256, quant=Quant.Q6_K),
    },
)


def values(matrix):
    slabs = [gguf.dequantize(slab.ravel(), matrix.quant) for slab in matrix.slabs(Dice())]
    return np.concatenate(slabs).reshape(matrix.shape)


def write(path, **options):
    writing.write_twin(path, "small", SMALL, {}, Dice(), **options)
    return {tensor.name: tensor.data for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize(
    "quant", ["Q4_0", "Q8_0", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "BF16"]
)
def test_weights_have_zero_mean_and_the_size_asked_for(quant):
    weights = values(Matrix((512, 1024), Quant[quant], rms=0.02))
    assert abs(weights.mean()) < 0.001
    assert weights.std() == pytest.approx(0.02, rel=0.05)  # the smallest scales are subnormal


def test_the_anchor_is_the_same_for_every_token_and_no_layer_writes_to_it():
    embedding = values(Matrix((5000, 512), Quant.Q8_0, 1, anchored_columns=True))
    assert np.array_equal(np.ptp(embedding, axis=0) == 0, np.arange(512) < ANCHOR)
    down = values(linear(2, 300, 256, quant=Quant.Q5_K, muted_rows=True))
    assert np.array_equal(down.any(axis=(0, 2)), np.arange(300) >= ANCHOR)


@pytest.mark.parametrize(
    ("design", "billions"),
    [(gemma.design, 25.2), (qwen.SIZE_35B.design, 34.7)],
)
def test_a_twin_has_as_many_weights_as_the_text_part_of_its_model(design, billions):
    count = sum(np.prod(tensor.shape) for tensor in design(Dice()).tensors.values())
    assert count / 1e9 == pytest.approx(billions, rel=0.005)


@pytest.mark.parametrize(
    ("stand_in", "size", "specials"),
    [
        (vocabulary.gemma_stand_in, gemma.VOCABULARY, {2: "<bos>", 106: "<turn|>", 238: "<0x00>"}),
        (vocabulary.qwen_stand_in, qwen.VOCABULARY, {220: "Ġ", 248046: "<|im_end|>"}),
    ],
)
def test_a_stand_in_is_a_whole_vocabulary_with_the_real_ids(stand_in, size, specials):
    metadata = stand_in(size)
    tokens, kinds, merges = (
        metadata[f"tokenizer.ggml.{key}"].value for key in ("tokens", "token_type", "merges")
    )
    known = set(tokens)
    assert len(known) == len(tokens) == len(kinds) == size
    assert {index: tokens[index] for index in specials} == specials
    assert all(known >= {*merge.split(" "), merge.replace(" ", "")} for merge in merges)


def test_the_same_design_gives_the_same_file(tmp_path):
    assert write(tmp_path / "first")["ffn_up_exps.weight"].any()
    write(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_hollow_twin_lacks_only_its_experts(tmp_path):
    tensors = write(tmp_path / "twin", hollow=True)
    assert [name for name, data in tensors.items() if not data.any()] == ["ffn_up_exps.weight"]


def test_a_disk_without_room_is_refused_before_writing(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match="make room"):
        write(tmp_path / "twin")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_twin_leaves_no_file(tmp_path, monkeypatch):
    def interrupt(matrix, dice):
        assert not (tmp_path / "twin").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(Matrix, "slabs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "twin")
    assert not list(tmp_path.iterdir())
