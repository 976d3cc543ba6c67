"""Vocabularies in which two ids have one spelling."""

import json

import pytest
import tokenizers

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.template import ChatTemplate
from tests.tokenizer import vocabularies
from tests.tokenizer.files import encode_chat

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
REPEAT = 263  # the first id after those of `tiny`


def with_repeat(checkpoint, spelling, kind):
    """The filler at the end of a GGUF vocabulary becomes a second token of this spelling."""
    metadata = checkpoint.metadata
    metadata["tokenizer.ggml.tokens"] = [*list(metadata["tokenizer.ggml.tokens"])[:-1], spelling]
    metadata["tokenizer.ggml.token_type"][-1] = kind
    return load_tokenizer(checkpoint)


@pytest.mark.parametrize("pre", ["refact", "llama-bpe", "kimi-k2"])
@pytest.mark.parametrize(
    ("spelling", "text", "kind"),
    [
        ("ab", "ab", NORMAL),
        ("Ġ", " ", NORMAL),
        ("ab", "ab", USER_DEFINED),
        ("café", "café", USER_DEFINED),
        ("<|turn|>", "<|turn|>", CONTROL),
    ],
)
def test_both_ids_of_a_gguf_spelling_decode_and_the_last_encodes(tiny, pre, spelling, text, kind):
    [first] = load_tokenizer(tiny.gguf({"ggml.pre": pre}, add_bos_token=False)).encode(text)
    tokenizer = with_repeat(tiny.gguf({"ggml.pre": pre}, add_bos_token=False), spelling, kind)
    assert tokenizer.decode([first]) == tokenizer.decode([REPEAT]) == text
    assert tokenizer.encode(text) == [REPEAT]


@pytest.mark.parametrize(("spelling", "text"), [("▁", " "), ("<0x7A>", "z"), ("<turn|>",) * 2])
def test_both_ids_decode_in_a_vocabulary_of_characters(tmp_path, spelling, text):
    theirs = vocabularies.gemma()
    tokenizer = with_repeat(vocabularies.as_gguf(theirs, tmp_path), spelling, NORMAL)
    assert tokenizer.decode([theirs.convert_tokens_to_ids(spelling), len(theirs)]) == text * 2


def test_either_id_of_eos_stops_and_either_id_of_bos_starts(tiny):
    assert with_repeat(tiny.gguf(), "</s>", CONTROL).stop_ids == {tiny.EOS, REPEAT}
    tokenizer = with_repeat(tiny.gguf(add_bos_token=True), "<s>", CONTROL)
    template = ChatTemplate({"default": "{{ bos_token }}ab"}, tokenizer)
    assert encode_chat(template, [{"role": "user"}]) == [REPEAT, 256]
    assert tokenizer.encode("ab") == [tiny.BOS, 256]


@pytest.mark.parametrize("text", ["ab", "café", "</s>"])
@pytest.mark.parametrize("place", ["added_tokens", "added_tokens_decoder"])
def test_an_added_token_that_repeats_a_spelling_decodes(tiny, text, place):
    description, settings = tiny.files()["tokenizer.json"], {}
    repeat = description["added_tokens"][0] | {"id": REPEAT, "content": text}
    if place == "added_tokens":
        description[place].append(repeat)
    else:
        settings[place] = {str(REPEAT): repeat}
    ours = load_tokenizer(tiny.folder({"tokenizer.json": description}, **settings))
    ids = tokenizers.Tokenizer.from_str(json.dumps(description)).encode(text).ids
    assert ours.encode(text) == ids
    assert ours.decode([*ids, REPEAT]) == text * 2


def test_a_repeat_does_not_take_the_id_of_another_token(tiny):
    description = tiny.files()["tokenizer.json"]
    description["added_tokens"].append(description["added_tokens"][0] | {"id": 256})
    tokenizer = load_tokenizer(tiny.folder({"tokenizer.json": description}))
    assert tokenizer.decode(tokenizer.encode("ab")) == "ab"


def test_a_key_that_comes_twice_in_tokenizer_json_decodes_at_both_ids(tiny):
    text = json.dumps(tiny.files()["tokenizer.json"]).replace('"ab": 256', '"ab": 256, "ab": 270')
    ours = load_tokenizer(tiny.folder({"tokenizer.json": text}))
    assert ours.encode("ab") == tokenizers.Tokenizer.from_str(text).encode("ab").ids
    assert ours.decode([256, 270]) == "abab"
