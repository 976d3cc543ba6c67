"""The tokenizers that GGUF files name. tests/slow compares all of them with llama.cpp's."""

import pytest
import tiktoken
from tiktoken_ext import openai_public

from ouzel.chat.loading import load_tokenizer
from ouzel.tokenizer import slicing
from tests.tokenizer import scripts

TEXTS = scripts.texts(300, [*scripts.FRAGMENTS, scripts.WHOLE_WORD])


@pytest.fixture(scope="module")
def ranks():
    return scripts.as_ranks(scripts.tables()[0])


def test_gpt_oss_has_the_ids_of_tiktoken(tmp_path, monkeypatch, ranks):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    theirs = tiktoken.Encoding(**openai_public.o200k_harmony())
    ours = load_tokenizer(scripts.write_named(tmp_path, "gpt-4o"))
    assert list(map(ours.encode, TEXTS)) == list(map(theirs.encode, TEXTS))


def test_kimi_has_the_ids_of_tiktoken_and_needs_no_merges(tmp_path, ranks):
    ours = load_tokenizer(scripts.write_named(tmp_path, "kimi-k2", changes={"ggml.merges": None}))
    assert list(map(ours.encode, TEXTS)) == list(map(scripts.kimi_encoding(ranks).encode, TEXTS))


@pytest.mark.slow
@pytest.mark.parametrize("pre", ["deepseek-v3", "gpt-4o", "kimi-k2"])
def test_no_cut_changes_the_ids(tmp_path, monkeypatch, pre):
    tokenizer, text = load_tokenizer(scripts.write_named(tmp_path, pre)), "".join(TEXTS[:100])
    text += "".join(
        f" a{unit * 99}" for unit in ("'s", "12", "2048", "/\n", "a1", "1=", "=\t", "_a")
    )
    whole = tokenizer.encode(text)
    monkeypatch.setattr(slicing, "_SLICE_CHARACTERS", 1)
    assert tokenizer.encode(text) == whole


@pytest.mark.parametrize(
    ("pre", "stated", "adds_bos"),
    [
        ("deepseek-v3", None, True),
        ("deepseek-v3", False, False),
        ("joyai-llm", None, False),
        ("pixtral", None, False),
        ("glm4", None, False),
    ],
)
def test_bos_is_added_as_the_file_says_or_else_as_the_publisher_does(tiny, pre, stated, adds_bos):
    tokenizer = load_tokenizer(tiny.gguf({"ggml.pre": pre}, add_bos_token=stated))
    assert tokenizer.encode("ab") == [tiny.BOS] * adds_bos + [256]


@pytest.mark.parametrize(("pre", "stated"), [("glm4", True), ("qwen2", False)])
def test_a_file_may_say_whether_it_normalizes(tiny, pre, stated):
    tokenizer = load_tokenizer(tiny.gguf({"ggml.pre": pre, "ggml.normalizer.nfc": stated}))
    assert tokenizer.decode(tokenizer.encode("e\u0301")) == ("é" if stated else "e\u0301")


def test_a_special_token_that_is_one_word_stays_text_when_escaped(tmp_path):
    specials = ["[gMASK]", "<|endoftext|>", "/nothink"]
    tokenizer = load_tokenizer(scripts.write_named(tmp_path, "glm4", specials))
    ids = tokenizer.encode(tokenizer.special_tokens.escape("/nothink"))
    assert tokenizer.decode(ids) == "/nothink"
    assert ids != tokenizer.encode("/nothink") == [tokenizer.added_ids["/nothink"]]
