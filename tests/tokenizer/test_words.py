"""The words of a text, against the pre-tokenizers of `tokenizers`."""

from itertools import product
from types import SimpleNamespace

import pytest
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from ouzel.tokenizer import words as splitting
from ouzel.tokenizer.pretokenizers import FAMILIES
from ouzel.tokenizer.words import WordSplitter
from tests.tokenizer import scripts

TEXTS = ["", *scripts.texts(300, [*scripts.FRAGMENTS, "\0\0", "\1", "Ā"])]
PATTERNS = {name: family.patterns for name, family in FAMILIES.items()}
PATTERNS["one that skips some text"] = (r"\p{L}{1,2}|\s+(?!\S)|\s+",)
# As in DeepSeek's tokenizer.json, whose line breaks are not escaped.
PATTERNS["published"] = (
    "\\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
)
SMOLLM = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
# A character of each kind that the patterns tell apart, in and out of the blocks of Han and kana.
KINDS = "sé\u0301'。 \t\n7\x01\U00011de0水\u3099・\u3040"


def in_turn(patterns):
    splits = [pre_tokenizers.Split(tokenizers.Regex(each), "isolated") for each in patterns]
    return [*splits, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]


def splitter_for(pre_tokenizer):
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizer
    return WordSplitter(backend, None), backend


def assert_same_words(pre_tokenizer, texts=TEXTS):
    splitter, _ = splitter_for(pre_tokenizer)
    for text in texts:
        words = [word for word, _ in pre_tokenizer.pre_tokenize_str(text)]
        assert splitter.split(text) == (words, [splitter.word_id] * len(words)), text


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_gives_the_words_of_the_library(name):
    assert_same_words(pre_tokenizers.Sequence(in_turn(PATTERNS[name])))


@pytest.mark.parametrize("name", ["deepseek-v3", "published", "starcoder", "Digits"])
def test_several_patterns_run_as_one_that_gives_the_same_words(name):
    steps = pre_tokenizers.Sequence(in_turn(PATTERNS[name]) if name in PATTERNS else SMOLLM)
    assert splitter_for(steps)[1].pre_tokenizer is None
    assert_same_words(steps, [*TEXTS, "".join(map("".join, product(KINDS, repeat=4)))])


@pytest.mark.parametrize("name", [*FAMILIES, "one that looks far ahead"])
def test_no_end_of_a_window_changes_a_word(monkeypatch, name):
    monkeypatch.setattr(splitting, "_WINDOW_CHARACTERS", 23)
    patterns = PATTERNS.get(name, [r"\d{1,3}(?=(?:\d{3})*\b)|\s+(?!\S)|\s+"])
    runs = [unit * 30 for unit in (" ", " \n", "\n/", "A水", "A", "7", "'l", "\u3040")]
    text = "".join(scripts.texts(400, [*scripts.FRAGMENTS, *runs]))
    assert_same_words(pre_tokenizers.Sequence(in_turn(patterns)), [text])


def test_every_digit_of_the_library_is_a_word():
    codes = [*range(0xD800), *range(0xE000, 0x20000)]  # no later plane has a digit
    assert_same_words(pre_tokenizers.Sequence(SMOLLM), ["!".join(map(chr, codes))])


def test_the_pattern_holds_the_gil_for_a_small_part_of_a_long_text(monkeypatch):
    lengths, replace = [], normalizers.Replace

    def recording(*arguments):
        separate = replace(*arguments).normalize_str
        return SimpleNamespace(normalize_str=lambda t: lengths.append(len(t)) or separate(t))

    monkeypatch.setattr(normalizers, "Replace", recording)
    splitter, _ = splitter_for(pre_tokenizers.ByteLevel(add_prefix_space=False))
    assert len(splitter.split("1\r" * 25_000)[0]) == 50_000
    assert max(lengths) < 10_000


@pytest.mark.parametrize("adds_space", [False, True])
def test_the_pattern_that_is_built_in_gives_the_words_of_the_library(adds_space):
    assert_same_words(pre_tokenizers.ByteLevel(add_prefix_space=adds_space))
