import json

import pytest
import tokenizers

from ouzel.chat.loading import load_tokenizer
from ouzel.errors import ModelError
from ouzel.tokenizer import tokenizer_file

# Tokens that look like the JSON around them, or like the keys that are searched for.
WORDS = ['1,"', '],["', '","', '"vocab":{', '"merges":[', "vocab", "merges", "\\\\", "}]", "éé"]


@pytest.fixture(scope="module")
def description(tiny):
    description = tiny.files()["tokenizer.json"] | {"added_tokens": []}
    description["pre_tokenizer"]["use_regex"] = False
    vocabulary, merges = description["model"]["vocab"], description["model"]["merges"]
    for word in WORDS:
        for end in range(2, len(word) + 1):
            if word[:end] not in vocabulary:
                vocabulary[word[:end]] = len(vocabulary)
                merges.append([word[: end - 1], word[end - 1]])
    return description


@pytest.mark.parametrize("batch_bytes", [1, 7, 33, 1 << 20])
@pytest.mark.parametrize("as_strings", [False, True])
@pytest.mark.parametrize(
    "layout", [{"indent": 2, "ensure_ascii": False}, {"separators": (",", ":"), "sort_keys": True}]
)
def test_any_layout_reads_the_same_in_batches_of_any_size(
    tiny, description, monkeypatch, batch_bytes, as_strings, layout
):
    monkeypatch.setattr(tokenizer_file, "_BATCH_BYTES", batch_bytes)
    merges = [" ".join(pair) if as_strings else pair for pair in description["model"]["merges"]]
    text = json.dumps(description | {"model": description["model"] | {"merges": merges}}, **layout)
    ours = load_tokenizer(tiny.folder({"tokenizer.json": text}))
    theirs = tokenizers.Tokenizer.from_str(text)
    assert ours.size == theirs.get_vocab_size()
    for word in [*WORDS, "".join(WORDS)]:
        assert ours.encode(word) == theirs.encode(word).ids


def test_a_file_cut_anywhere_is_refused(tiny, description):
    text = json.dumps(description)
    for length in [*range(0, len(text), 211), *range(len(text) - 6, len(text))]:
        with pytest.raises(ModelError, match=r"tokenizer\.json"):
            load_tokenizer(tiny.folder({"tokenizer.json": text[:length]}))


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_a_word_that_no_merge_makes_is_one_token_only_if_the_file_says_so(tiny, ignore_merges):
    description = tiny.files()["tokenizer.json"] | {"added_tokens": []}
    description["model"]["vocab"]["xyz"] = 257
    description["model"]["ignore_merges"] = ignore_merges
    ids = load_tokenizer(tiny.folder({"tokenizer.json": description})).encode("xyz,abab")
    assert ids == tokenizers.Tokenizer.from_str(json.dumps(description)).encode("xyz,abab").ids
    assert (257 in ids) == ignore_merges


def test_tokens_that_only_the_config_lists_are_added(tiny):
    listed = {"257": {"content": "<s>"}, "270": {"content": "<|audio|>", "special": True}}
    tokenizer = load_tokenizer(tiny.folder(added_tokens_decoder=listed))
    assert tokenizer.encode("<|audio|>") == [270]
    assert tokenizer.decode([269, 270, 271]) == "<|audio|>"
