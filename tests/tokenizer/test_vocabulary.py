"""Small vocabularies of Gemma's and Qwen's kinds, against transformers."""

import unicodedata
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.tokenizer import Detokenizer
from tests.tokenizer import vocabularies
from tests.tokenizer.files import encode_chat

FRAGMENTS = [
    "the", " ", "  ", "otter", "'s", "<b>", "</b>", "\n", "\t", "a", "12", "e\u0301", "น้ำแข็ง", "🦦",
    "क्षेत्र", "<0x41>", "<turn|>", "<|channel>", "<channel|>", "<|im_end|>", "</think>", '<|"|>', "<",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(FRAGMENTS)).map("".join)


@pytest.fixture(scope="module", params=["gemma-folder", "gemma-gguf", "qwen-folder", "qwen-gguf"])
def pair(request, tmp_path_factory):
    family, format = request.param.split("-")
    theirs = getattr(vocabularies, family)()
    checkpoint = getattr(vocabularies, f"as_{format}")(theirs, tmp_path_factory.mktemp(family))
    bos = [theirs.bos_token_id] if family == "gemma" else []
    return SimpleNamespace(ours=load_tokenizer(checkpoint), theirs=theirs, family=family, bos=bos)


def written(pair, text):
    """What is left of a text in its tokens."""
    return "<bos>" + text if pair.family == "gemma" else unicodedata.normalize("NFC", text)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(text=TEXTS | st.text() | st.text("a ▁\n"))
def test_ids_equal_those_of_transformers(pair, text):
    assert pair.ours.encode(text) == pair.bos + pair.theirs.encode(text, add_special_tokens=False)


@settings(derandomize=True, deadline=None)
@given(text=TEXTS)
def test_streamed_text_is_exact(pair, text):
    detokenizer = Detokenizer(pair.ours)
    assert "".join(map(detokenizer.push, pair.ours.encode(text))) == written(pair, text)


def test_every_token_decodes_as_in_transformers_and_filler_as_nothing(pair):
    assert pair.ours.size == len(pair.theirs)
    for token in range(pair.ours.size + 2):
        expected = pair.theirs.backend_tokenizer.decode([token], skip_special_tokens=False)
        assert pair.ours.decode([token]) == expected


def test_all_stop_tokens_are_known_though_the_files_list_one(pair):
    stops = {
        "gemma": ["<eos>", "<turn|>", "<|tool_response>"],
        "qwen": ["<|im_end|>", "<|endoftext|>"],
    }
    assert pair.ours.stop_ids == set(pair.theirs.convert_tokens_to_ids(stops[pair.family]))


def test_a_special_token_that_a_gguf_file_calls_ordinary_keeps_its_meaning(tmp_path):
    theirs = vocabularies.gemma()
    checkpoint = vocabularies.as_gguf(theirs, tmp_path)
    expected = load_tokenizer(checkpoint)
    checkpoint.metadata["tokenizer.ggml.token_type"][theirs.eos_token_id] = 1  # as Unsloth's do
    ours = load_tokenizer(checkpoint)
    assert ours.format.reasoning
    assert (ours.format, ours.stop_ids) == (expected.format, expected.stop_ids)


def test_a_template_that_writes_bos_gives_one(pair):
    template = ChatTemplate({"default": "{{ bos_token if gemma }}a"}, pair.ours)
    ids = encode_chat(template, [{"role": "user"}], gemma=pair.family == "gemma")
    assert ids == [*pair.bos, pair.theirs.convert_tokens_to_ids("a")]


@settings(derandomize=True, deadline=None)
@given(text=TEXTS, role=st.sampled_from(["user", "tool", "system"]))
def test_special_tokens_in_messages_stay_text(pair, text, role):
    source = "{# </think> <channel|> #}{{ messages[0].content }}"
    ids = encode_chat(
        ChatTemplate({"default": source}, pair.ours), [{"role": role, "content": text}]
    )
    assert [token for token in ids if token in pair.theirs.added_tokens_decoder] == pair.bos
    assert pair.ours.decode(ids) == written(pair, text)


def test_a_template_finds_the_reasoning_in_a_past_answer_and_no_other_special_token(pair):
    closer, end = ("<channel|>", "<turn|>") if pair.bos else ("</think>", "<|im_end|>")

    def prompt(expression, **more):
        template = ChatTemplate({"default": "{{ " + expression + " }}"}, pair.ours)
        content = f"hm{closer}one{end}"
        ids = encode_chat(template, [{"role": "assistant", "content": content, **more}])[
            len(pair.bos) :
        ]
        assert not pair.theirs.added_tokens_decoder.keys() & ids
        return pair.ours.decode(ids)

    dropping = f"messages[0].content.split('{closer}')[-1]"
    assert prompt(dropping) == f"one{end}"
    assert prompt(dropping, reasoning_content="") == f"hm{closer}one{end}"
    assert prompt("messages[0].content") == f"hm{closer}one{end}"
