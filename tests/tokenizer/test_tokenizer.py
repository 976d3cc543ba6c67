import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.chat.loading import load_tokenizer
from ouzel.errors import RequestError

TEXTS = [
    "",
    "  deux cafés\n\tx . y",
    "it 's n't , is it ? I'M sure it's",
    "1234567 3.14159 ½ ٣٤ x2",
    "a  1\n\n2\n    3 \t4",  # splitting digits off first would change these
    " " * 67 + "\r\n\r\n\u00a0\u3000 ",
    "def f(x):\n\tif x <= 0:\n        return {'a': [1, 2]}\n",
    "🦦 👩‍👩‍👧 น้ำแข็ง क्षेत्र e\u0301 é 日本語 \x00\x7f\xad",
    "<|start_of_role|>user<|end_of_role|> cat <filename> <|end_of_text|>\n<|tool_call|",
]


@pytest.mark.parametrize("text", TEXTS)
def test_ids_equal_those_of_transformers(granite, transformers_tokenizer, text):
    assert granite.encode(text) == transformers_tokenizer.encode(text)


@settings(derandomize=True, deadline=None)
@given(text=st.text() | st.text(" \n\t12a'sé.<"))
def test_ids_equal_those_of_transformers_on_any_text(granite, transformers_tokenizer, text):
    assert granite.encode(text) == transformers_tokenizer.encode(text)


@pytest.mark.parametrize("text", TEXTS)
def test_decoding_gives_the_exact_text(granite, text):
    assert granite.decode(granite.encode(text)) == text


def test_every_token_decodes_as_in_transformers(granite, transformers_tokenizer):
    assert granite.size == len(transformers_tokenizer)
    backend = transformers_tokenizer.backend_tokenizer
    for token in range(granite.size):
        assert granite.decode([token]) == backend.decode([token], skip_special_tokens=False)


def test_granite_stops_at_its_end_of_text_and_adds_no_bos(granite):
    assert granite.stop_ids == {0}
    assert granite.encode("") == []


def test_invalid_unicode_becomes_replacement_characters(granite):
    text = "café".encode("latin-1").decode(errors="surrogateescape") + " \ud83e"
    assert granite.decode(granite.encode(text)) == "caf\ufffd \ufffd"


def test_ids_beyond_the_vocabulary_give_nothing(granite):
    assert granite.decode([granite.size, *granite.encode("a"), granite.size + 9, 2**70]) == "a"


def test_numpy_ids_decode(granite):
    assert granite.decode(np.array(granite.encode("an otter"), np.int32)) == "an otter"


@pytest.mark.parametrize("ids", [[-1], [1.0], ["1"], [None], [True], [[1]], "text", 7, None])
def test_ids_that_are_not_ids_are_refused(granite, ids):
    with pytest.raises(RequestError, match="token id"):
        granite.decode(ids)


@pytest.mark.parametrize("prompt", [None, b"bytes", ["list"]])
def test_a_prompt_that_is_not_a_string_is_refused(granite, prompt):
    with pytest.raises(RequestError, match="must be a string"):
        granite.encode(prompt)


@pytest.mark.parametrize("format", ["folder", "gguf"])
def test_added_tokens_are_plain_text_not_byte_spellings(tiny, format):
    tokenizer = load_tokenizer(getattr(tiny, format)())
    assert tokenizer.encode("café    </think>") == [tiny.WORD, tiny.SPACES, tiny.THINK]
    assert tokenizer.token_bytes(tiny.WORD) == "café".encode()


@pytest.mark.parametrize("format", ["folder", "gguf"])
@pytest.mark.parametrize("text", ["ab", "<s>ab"])
def test_a_model_that_adds_bos_gets_exactly_one(tiny, format, text):
    tokenizer = load_tokenizer(getattr(tiny, format)(add_bos_token=True))
    assert tokenizer.encode(text) == [tiny.BOS, 256]
