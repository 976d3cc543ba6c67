import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ouzel.tokenizer import Detokenizer, StopFilter


def detokenize(tokenizer, ids):
    detokenizer = Detokenizer(tokenizer)
    return [*map(detokenizer.push, ids), detokenizer.flush()]


def filtered(stops, pieces):
    stop_filter = StopFilter(stops)
    return "".join([*map(stop_filter.push, pieces), stop_filter.flush()]), bool(stop_filter.stop)


@pytest.mark.parametrize("text", ["น้ำแข็ง", "क्षेत्र", "e\u0301", "  deux cafés\n\tx . y"])
def test_streaming_loses_and_changes_nothing(granite, text):
    assert "".join(detokenize(granite, granite.encode(text))) == text


def test_a_character_comes_with_its_last_token(granite):
    assert detokenize(granite, granite.encode("🦦")) == ["", "", "🦦", ""]


def test_only_the_bytes_of_a_cut_character_are_replaced(granite):
    cut = granite.encode("🦦")[:2]
    assert "".join(detokenize(granite, cut + granite.encode(" ok") + cut)) == "\ufffd ok\ufffd"


@settings(derandomize=True, deadline=None)
@given(ids=st.lists(st.integers(0, 300) | st.integers(0, 50_000)))
def test_random_ids_stream_as_transformers_decodes_them(granite, transformers_tokenizer, ids):
    expected = transformers_tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=False)
    assert "".join(detokenize(granite, ids)) == granite.decode(ids) == expected


def test_no_piece_of_a_stop_string_is_sent():
    pieces = ["one", ",", " two", ",", " three", ",", " four"]
    assert filtered(["ee, fo"], pieces) == ("one, two, thr", True)


def test_text_is_held_only_while_it_may_begin_a_stop_string():
    stop_filter = StopFilter(["abc"])
    assert [stop_filter.push(piece) for piece in ("xa", "b", "a", "x")] == ["x", "", "ab", "ax"]


def test_an_empty_stop_string_is_ignored_and_a_bare_one_is_not_split():
    assert filtered([""], ["text"]) == ("text", False)
    assert filtered("xt", ["text"]) == ("te", True)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.text("ab", min_size=1, max_size=5), max_size=3), st.lists(st.text("abc")))
def test_streamed_text_equals_unstreamed_text(stops, pieces):
    text = "".join(pieces)
    expected = (text, False)
    for end in reversed(range(len(text) + 1)):
        if lengths := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            expected = (text[: end - max(lengths)], True)
    assert filtered(stops, pieces) == filtered(stops, [text]) == filtered(stops, text) == expected
