"""Models that are called `llama` and are not plain Llamas run right, or are refused by name."""

import pytest

import ouzel
from ouzel.formats import Checkpoint
from ouzel.models import check_config
from tests import tiny
from tests.families import TOKENS, folders, llama_cpp, options
from tests.families.checks import assert_matches
from tests.families.llama import DENSE

IN_GGUF = {
    "block_count": 32, "embedding_length": 4096, "attention.head_count": 32,
    "attention.layer_norm_rms_epsilon": 1e-5, "expert_count": 0,
}  # fmt: skip


def check_gguf(changes):
    metadata = {f"llama.{key}": value for key, value in (IN_GGUF | changes).items()}
    check_config(Checkpoint("x", "gguf", metadata | {"general.architecture": "llama"}, {}))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("expert_count", 8),
        ("attention.sliding_window", 4096),
        ("rope.scaling.type", "linear"),
        ("rope.scaling.type", "longrope"),
        ("rope.scale_linear", 4.0),
        ("rope.dimension_count", 64),
    ],
)
def test_another_model_in_gguf_is_refused(key, value):
    check_gguf({})
    with pytest.raises(ouzel.ModelError, match=f"llama.{key} is '{value}'"):
        check_gguf({key: value})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_type": "dynamic"}, "rope_type is 'dynamic'.*'llama3'"),
        ({"factor": None}, "factor is missing"),
        ({"low_freq_factor": 5}, "low_freq_factor is '5'"),
    ],
)
def test_a_faulty_scaling_is_refused(changes, message):
    config = DENSE.config(rope_scaling=options.LLAMA_3 | changes)
    with pytest.raises(ouzel.ModelError, match=message):
        check_config(Checkpoint("x", "safetensors", config, {}))


@pytest.mark.slow
def test_biases_in_gguf_are_refused(tmp_path, peer):
    folder = folders.write_published(tmp_path / "tiny", DENSE, attention_bias=True, mlp_bias=True)
    with pytest.raises(ouzel.ModelError, match=r"does not explain.*attn_k\.bias"):
        ouzel.load(llama_cpp.convert(peer, folder, []))


@pytest.mark.slow
def test_yarn_in_gguf_matches_transformers(tmp_path, peer):
    folder = folders.write_published(tmp_path / "tiny", DENSE, rope_scaling=options.YARN)
    expected = tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    assert_matches(llama_cpp.convert(peer, folder, []), expected)
