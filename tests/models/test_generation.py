"""What a model's files and its publisher ask of generation is followed, or told by name."""

import pytest

import ouzel
from tests import tiny


def test_a_seed_of_minus_one_is_random(model):
    options = {"max_tokens": 20, "ignore_eos": True, "temperature": 9, "seed": -1}
    assert model.generate("abc", **options).tokens != model.generate("abc", **options).tokens


def test_a_top_k_of_minus_one_turns_the_models_off(tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys={"general.sampling.top_k": 1})
    options = {"max_tokens": 20, "ignore_eos": True, "temperature": 9, "seed": 1}
    with ouzel.load(path) as model:
        off, zero, own = (model.generate("abc", top_k=k, **options).tokens for k in (-1, 0, None))
    assert off == zero != own


def test_max_tokens_of_minus_one_is_no_limit(mixed_gguf):
    with ouzel.load(mixed_gguf, context=64) as model:
        assert len(model.generate([1, 2, 3], max_tokens=-1, ignore_eos=True).tokens) == 61


@pytest.mark.parametrize(
    "options", [{"max_tokens": -2}, {"top_k": -2}, {"top_k": -1.0}, {"rules": 1}]
)
def test_only_the_integer_minus_one_has_a_meaning(model, options):
    with pytest.raises(ouzel.RequestError, match=next(iter(options))):
        model.generate("abc", **options)


def test_no_stop_token_comes_before_min_tokens(model):
    answer = model.generate("abc", min_tokens=7, logit_bias={tiny.END: 100})
    assert (len(answer.tokens), answer.finish_reason) == (7, "stop")


def test_min_tokens_yields_to_a_schema_that_is_complete(model):
    assert model.generate("abc", min_tokens=50, schema={"const": 1}).text.strip() == "1"
