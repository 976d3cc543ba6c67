"""The words of a text, against the pre-tokenizers of `tokenizers`."""

import pytest
import tokenizers
from tokenizers import models, pre_tokenizers

from ouzel.tokenizer.pretokenizers import FAMILIES
from ouzel.tokenizer.words import WordSplitter
from tests.tokenizer import scripts

TEXTS = ["", *scripts.texts(300, [*scripts.FRAGMENTS, "\0\0", "\1", "Ā"])]
PATTERNS = {name: family.patterns for name, family in FAMILIES.items()}
PATTERNS["one that skips some text"] = (r"\p{L}{1,2}|\s+(?!\S)|\s+",)


def assert_same_words(pre_tokenizer):
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizer
    splitter = WordSplitter(backend, None)
    for text in TEXTS:
        words = [word for word, _ in pre_tokenizer.pre_tokenize_str(text)]
        assert splitter.split(text) == (words, [splitter.word_id] * len(words)), text


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_gives_the_words_of_the_library(name):
    splits = [pre_tokenizers.Split(tokenizers.Regex(each), "isolated") for each in PATTERNS[name]]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    assert_same_words(pre_tokenizers.Sequence([*splits, to_bytes]))


@pytest.mark.parametrize("adds_space", [False, True])
def test_the_pattern_that_is_built_in_gives_the_words_of_the_library(adds_space):
    assert_same_words(pre_tokenizers.ByteLevel(add_prefix_space=adds_space))
