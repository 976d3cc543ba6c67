import random

import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.errors import ModelError
from tests.tokenizer import scripts
from tests.tokenizer.files import write_folder

BYTES = {bytes([byte]): byte for byte in range(256)}


def assert_same_ids(folder, ranks, texts):
    ours, theirs = load_tokenizer(scripts.write_kimi(folder, ranks)), scripts.kimi_encoding(ranks)
    assert ours.size == theirs.n_vocab
    for text in texts:
        ids = ours.encode(text)
        assert ids == theirs.encode(text, allowed_special="all"), text
        assert ours.decode(ids) == text


def test_ids_equal_those_of_tiktoken(tmp_path):
    ranks = scripts.as_ranks(scripts.tables()[0])
    reserved = [f"<|reserved_token_{len(ranks) + offset}|>" for offset in (2, 3, 254, 256)]
    fragments = [*scripts.FRAGMENTS, *scripts.KIMI_NAMES.values(), *reserved, scripts.WHOLE_WORD]
    assert_same_ids(tmp_path, ranks, scripts.texts(400, fragments))


def test_ranks_that_no_training_would_give_join_as_in_tiktoken(tmp_path):
    """A token may rank before its halves, have several pairs of them, or have none."""
    draw = random.Random(0)
    words = dict.fromkeys(bytes(draw.choices(b"abc", k=draw.randrange(2, 6))) for _ in range(90))
    ranks = BYTES | {word: rank for rank, word in enumerate(words, start=256)}
    assert_same_ids(tmp_path, ranks, scripts.texts(300, "abc"))


def test_other_line_endings_and_blank_lines_are_read(tmp_path):
    files = scripts.kimi_files(BYTES | {b"ab": 256})
    files["tiktoken.model"] = files["tiktoken.model"].replace("\n", "\r\n\n")
    assert load_tokenizer(write_folder(tmp_path, files)).encode("abc") == [256, ord("c")]


@pytest.mark.parametrize(("name", "size"), [("TikTokenTokenizer", 512), ("TokenizersBackend", 263)])
def test_of_two_tokenizers_the_named_one_is_used(tiny, name, size):
    files = scripts.kimi_files(BYTES)
    files["tokenizer_config.json"] |= {"tokenizer_class": name}
    if name != "TikTokenTokenizer":
        del files["tokenizer_config.json"]["added_tokens_decoder"]
    assert load_tokenizer(tiny.folder(files)).size == size


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: None, "has no tiktoken.model"),
        (lambda text: "", "tiktoken.model is empty"),
        (lambda text: "version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (lambda text: text[: text.index("YWI=")], "256 tokens, and the special ones start at 257"),
        (lambda text: text[:-2], "line 257 does not have the next rank, 256"),
        (lambda text: text[:-6], "line 257 is not a token"),
        (lambda text: text.replace("YWI=", "YW!I="), "line 257 is not a token"),
        (lambda text: text.replace(" 256", " x"), "line 257 is not a token"),
        (lambda text: text.replace("YWI=", "YQ=="), "line 257 repeats"),
        (lambda text: text.replace("YQ==", "YWE="), "no token for the byte 0x61"),
    ],
)
def test_damaged_ranks_are_refused(tmp_path, edit, message):
    files = scripts.kimi_files(BYTES | {b"ab": 256})
    files["tiktoken.model"] = edit(files["tiktoken.model"])
    with pytest.raises(ModelError, match=message):
        load_tokenizer(write_folder(tmp_path, files))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (None, "has no tokenizer_config.json"),
        ({"tokenizer_class": "Novel"}, "tokenizer_class 'Novel'"),
        ({"added_tokens_decoder": {}}, "no special tokens"),
        ({"added_tokens_decoder": {"256": {}}}, "'content' is missing"),
        ({"added_tokens_decoder": {"256": {"content": "a"}}}, "two tokens are spelled 'a'"),
        ({"added_tokens_decoder": {"256": {"content": 7}}}, "damaged"),
        ({"added_tokens_decoder": ["[BOS]"]}, "damaged"),
    ],
)
def test_bad_settings_are_refused(tmp_path, changes, message):
    files = scripts.kimi_files(BYTES)
    files["tokenizer_config.json"] = changes and files["tokenizer_config.json"] | changes
    with pytest.raises(ModelError, match=message):
        load_tokenizer(write_folder(tmp_path, files))
