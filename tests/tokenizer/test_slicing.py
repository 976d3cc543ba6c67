import random
from contextlib import nullcontext
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.loading import load_tokenizer
from ouzel.tokenizer import slicing
from ouzel.tokenizer.special_tokens import WEDGE
from tests.chat.calling import slow_but
from tests.tokenizer import vocabularies
from tests.tokenizer.files import write_folder

FRAGMENTS = [
    " ", " " * 67, "\n", "\r\n", "\t", "the", "otter", "a", "b", "'s", "1", "1" * 50, ".", '"', "<",
    ">", "</b>", "e", "\u0301", "水", "。", "▁", "café", "<s>", "</s>", "<|turn|>", "</think>",
    '<|"|>', "<|im_end|>", f"<{WEDGE}s>", WEDGE, WEDGE * 3, "=", "_", "'", "/", "A", "½",
]  # fmt: skip
PREFIX = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
CHANGES = {
    "bytes": {},
    "prefix space": {"pre_tokenizer": PREFIX},
    "prepending": {"normalizer": {"type": "Prepend", "prepend": " "}},
    "composing": {"normalizer": {"type": "NFKC"}},
}
KINDS = [*CHANGES, "greedy special tokens", "gemma", "qwen"]
UNITS = ["an otter ", "a1", "x=", '{"key":12},', "水獺在河裡。", "1\n", "🦦🦦 "]


@pytest.fixture(scope="module", params=slow_but("gemma", "qwen", among=KINDS))
def tokenizer(request, tiny, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("slicing"), tiny.files()
    if request.param in ("gemma", "qwen"):
        theirs = getattr(vocabularies, request.param)()
        return load_tokenizer(vocabularies.as_folder(theirs, folder))
    files["tokenizer.json"] |= CHANGES.get(request.param, {})
    if request.param == "greedy special tokens":
        first, second, third, *_ = files["tokenizer.json"]["added_tokens"]
        first["lstrip"] = second["rstrip"] = third["single_word"] = True
    return load_tokenizer(write_folder(folder, files))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(text=st.lists(st.sampled_from(FRAGMENTS), min_size=10, max_size=60).map("".join))
def test_no_cut_changes_the_ids(tokenizer, text):
    whole = tokenizer.encode(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slicing, "_SLICE_CHARACTERS", 1)
        assert tokenizer.encode(text) == whole


def room_for(tokenizer, text, monkeypatch):
    asked = []
    ids = tokenizer.encode(text, lambda size: nullcontext(asked.append(size)))
    assert tokenizer.decode(ids) == text
    return max(asked)


@pytest.mark.parametrize("unit", slow_but("an otter ", among=UNITS))
def test_a_long_text_needs_little_room(granite, monkeypatch, unit):
    assert room_for(granite, unit * (100_000 // len(unit)), monkeypatch) < 10 << 20


def test_only_a_word_that_cannot_be_cut_needs_more(granite, monkeypatch):
    text = "an otter " * 9000 + "x" * 30_000 + " an otter" * 9000
    assert 30_000 * 600 < room_for(granite, text, monkeypatch) < 40_000 * 600


def test_spaces_are_found_among_signs_at_which_gemma_cannot_be_cut(tmp_path, monkeypatch):
    gemma = load_tokenizer(vocabularies.as_folder(vocabularies.gemma(), tmp_path))
    text = "<bos>" + "".join(random.Random(0).choices(["z,", "z "], [50, 1], k=50_000))
    assert room_for(gemma, text, monkeypatch) < 10 << 20


def test_a_run_of_digits_is_cut_where_each_digit_is_a_word(tmp_path, monkeypatch):
    qwen = load_tokenizer(vocabularies.as_folder(vocabularies.qwen(), tmp_path))
    assert room_for(qwen, "1234567890" * 10_000, monkeypatch) < 10 << 20


def test_long_work_in_small_parts_gives_the_same_cuts_and_ids(granite, monkeypatch):
    text = "1\r" * 2000 + granite.special_tokens.escape("<|end_of_text|>a1" * 300)
    cuts = partial(slicing.find_cuts, text, granite._splitter.split, 20)
    whole = cuts(), granite.encode(text)
    monkeypatch.setattr(slicing, "_SEARCH_CHARACTERS", 7)
    monkeypatch.setattr("ouzel.tokenizer.tokenizer._BATCH_WORDS", 7)
    assert (cuts(), granite.encode(text)) == whole
    assert len(whole[0]) > 2
