"""Every architecture against transformers, as it saves a model and as one is published."""

import pytest

import ouzel
from tests import tiny
from tests.driving import assert_close
from tests.families import FAMILIES, TOKENS, cases, folders
from tests.families.checks import FLOAT32_ERROR, assert_matches, assert_same_bits_however_computed

LAYOUTS = {"text-only": folders.write_text_only, "published": folders.write_published}


@pytest.fixture(
    scope="module",
    params=cases(LAYOUTS, lambda family, layout: layout == "published" or family == "qwen3_5-moe"),
)
def folder(request, tmp_path_factory):
    family, layout = request.param
    return LAYOUTS[layout](tmp_path_factory.mktemp(family), FAMILIES[family])


@pytest.fixture(scope="module")
def theirs(folder):
    return folders.load_in_transformers(folder)


@pytest.fixture(scope="module")
def expected(theirs):
    return tiny.transformers_logits(theirs, TOKENS)


def test_the_reference_matches_transformers(folder, expected):
    assert_matches(folder, expected, threads=None)


def test_the_native_core_matches_transformers(folder, expected, instruction_set):
    assert_matches(folder, expected)


def test_a_loaded_model_keeps_nothing_of_an_earlier_request(folder, expected):
    with ouzel.load(folder, kv_type="float32") as model:
        assert_close(model.logits(TOKENS), expected, FLOAT32_ERROR)
        model.generate(TOKENS[::-1], max_tokens=3)
        assert_close(model.logits(TOKENS), expected, FLOAT32_ERROR)


def test_logits_are_identical_however_they_are_computed(folder, instruction_set):
    assert_same_bits_however_computed(folder)


def test_greedy_text_matches_transformers(folder, theirs):
    import torch

    prompt, count = TOKENS[-30:], 45  # the answer runs past the sliding window
    options = {"repetition_penalty": 1.5}  # or a tied head would repeat one token
    mask = torch.ones(1, len(prompt))  # or Gemma's token 0 would be taken for padding
    expected = theirs.generate(
        torch.tensor([prompt]),
        attention_mask=mask,
        max_new_tokens=count,
        do_sample=False,
        eos_token_id=None,
        **options,
    )
    with ouzel.load(folder, kv_type="float32") as model:
        answer = model.generate(prompt, max_tokens=count, temperature=0, ignore_eos=True, **options)
    assert answer.tokens == expected[0, len(prompt) :].tolist()
