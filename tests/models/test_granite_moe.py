import pytest

import ouzel
from ouzel.formats import open_checkpoint
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_close, assert_same_bits

TOKENS = tiny.random_tokens(70)
FLOAT32_ERROR = 1e-5  # of the logits' range: rounding alone, through three layers


@pytest.mark.parametrize("is_tied", [True, False])
def test_logits_match_transformers(tmp_path, instruction_set, is_tied):
    theirs = tiny.transformers_model(tie_word_embeddings=is_tied)
    expected = tiny.transformers_logits(theirs, TOKENS)
    folder = tiny.write_folder(tmp_path, theirs, max_shard_size="100KB")
    assert len(list(folder.glob("*.safetensors"))) > 2

    with ouzel.load(folder, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), expected, FLOAT32_ERROR)
    reference = Driver(record_model(open_checkpoint(folder)).program, threads=None, float32_kv=True)
    assert_close(reference.logits(TOKENS, chunk=33), expected, FLOAT32_ERROR)


def test_greedy_text_matches_transformers(tmp_path):
    import torch

    theirs = tiny.transformers_model(tie_word_embeddings=False)
    options = {"repetition_penalty": 1.3}
    prompt = torch.tensor([TOKENS[:9]])
    expected = theirs.generate(
        prompt, max_new_tokens=40, do_sample=False, eos_token_id=None, **options
    )
    with ouzel.load(tiny.write_folder(tmp_path, theirs), kv_type="float32") as model:
        answer = model.generate(
            TOKENS[:9], max_tokens=40, temperature=0, ignore_eos=True, **options
        )
    assert answer.tokens == expected[0, 9:].tolist()


def test_mixed_weight_types_stay_near_the_reference(tmp_path):
    # Every expert is picked, so that rounding activations to 8 bits cannot change a route.
    path = tiny.write_gguf(tmp_path / "tiny.gguf", tiny.MIXED_TYPES, experts=3)
    expected = Driver(record_model(open_checkpoint(path)).program, threads=None).logits(TOKENS)
    with ouzel.load(path) as model:
        # NumPy itself moves by 0.023 when its activations are rounded in the same way.
        assert_close(model.logits(TOKENS), expected, 0.03)


def test_a_split_file_gives_the_same_logits(model, tmp_path):
    tiny.write_gguf(tmp_path / "tiny.gguf", tiny.MIXED_TYPES, experts=24, split=12)
    with ouzel.load(tmp_path / "tiny-00002-of-00003.gguf") as split:
        assert_same_bits(split.logits(TOKENS), model.logits(TOKENS))
