"""Gemma's real vocabulary, Qwen's pattern, and their published chat templates."""

import os
import sys
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.formats import open_checkpoint
from ouzel.tokenizer import slicing
from tests.tokenizer import vocabularies
from tests.tokenizer.files import encode_chat

pytestmark = pytest.mark.slow


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


CALL = {"id": "1", "function": {"name": "weather", "arguments": {"city": "Oslo", "exact": True}}}
CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "a < b, é"}}}
TOOL = {"type": "function", "function": {"name": "weather", "description": "", "parameters": CITY}}
REASONED = {
    "gemma": "<|channel>thought\nSay one.\n<channel|>One.",
    "qwen": "<think>\nSay one.\n</think>\n\nOne.",
}


def conversations(family):
    ask, reasoned = turn("user", " Is 1 < 2?\n\n 🦦 น้ำแข็ง <"), turn("assistant", REASONED[family])
    calling = turn("assistant", "", tool_calls=[CALL], reasoning_content="Look it up.")
    yield [ask], {}
    yield [turn("system", "Be brief. "), ask, turn("assistant", "Yes."), ask], {}
    yield [ask, reasoned, ask], {}
    yield [ask, reasoned, ask], {"preserve_thinking": True}
    yield [ask, reasoned], {"add_generation_prompt": False}
    yield [ask, calling, turn("tool", "rain", tool_call_id="1")], {"tools": [TOOL]}


@pytest.fixture(scope="module")
def models(peer):
    return peer / "llama.cpp" / "models"


def read_tables(path):
    metadata = open_checkpoint(path).metadata
    texts, kinds = list(metadata["tokenizer.ggml.tokens"]), metadata["tokenizer.ggml.token_type"]
    merges = [tuple(merge.split(" ")) for merge in metadata["tokenizer.ggml.merges"]]
    return texts, kinds, merges


def in_both_formats(theirs, path, folder):
    checkpoints = {"gguf": open_checkpoint(path), "folder": vocabularies.as_folder(theirs, folder)}
    ours = {format: load_tokenizer(checkpoint) for format, checkpoint in checkpoints.items()}
    return SimpleNamespace(theirs=theirs, ours=ours, paths={"gguf": path, "folder": folder})


@pytest.fixture(scope="module")
def gemma(models, tmp_path_factory):
    path = models / "ggml-vocab-gemma-4.gguf"
    texts, kinds, merges = read_tables(path)
    specials = [text for text, kind in zip(texts, kinds, strict=True) if kind in (3, 4)]
    theirs = vocabularies.gemma({text: i for i, text in enumerate(texts)}, merges, specials)
    return in_both_formats(theirs, path, tmp_path_factory.mktemp("gemma"))


@pytest.fixture(scope="module")
def qwen(models, tmp_path_factory):
    """llama.cpp's file has Qwen2's tokens, so Qwen3.5's special tokens are added to them."""
    texts, kinds, merges = read_tables(models / "ggml-vocab-qwen35.gguf")
    theirs = vocabularies.qwen({t: i for i, t in enumerate(texts) if kinds[i] == 1}, merges)
    path = vocabularies.as_gguf(theirs, tmp_path_factory.mktemp("qwen")).name
    return in_both_formats(theirs, Path(path), tmp_path_factory.mktemp("qwen"))


def expected_encodings(path):
    separator = "\n__ggml_vocab_test__\n"
    texts = Path(f"{path}.inp").read_bytes().decode().removesuffix(separator).split(separator)
    lines = Path(f"{path}.out").read_text().splitlines()
    return [(text, list(map(int, line.split()))) for text, line in zip(texts, lines, strict=True)]


@pytest.mark.parametrize("format", ["gguf", "folder"])
def test_gemma_gives_all_the_expected_encodings(gemma, format):
    tokenizer, cases = gemma.ours[format], expected_encodings(gemma.paths["gguf"])
    assert len(cases) == 46
    for text, ids in cases:
        assert tokenizer.encode(text) == [2, *ids]
        assert tokenizer.decode(ids) == text
    assert tokenizer.stop_ids == {1, 50, 106}


def test_qwen_gives_the_expected_encodings(models):
    path = models / "ggml-vocab-qwen35.gguf"
    tokenizer, cases = load_tokenizer(open_checkpoint(path)), expected_encodings(path)
    # llama.cpp does not normalize, and Qwen's own tokenizer does.
    cases = [(text, ids) for text, ids in cases if unicodedata.is_normalized("NFC", text)]
    assert len(cases) >= 46
    for text, ids in cases:
        assert tokenizer.encode(text) == ids


@pytest.mark.parametrize("family", ["gemma", "qwen"])
@pytest.mark.parametrize("slice_characters", [None, 9])
def test_a_long_text_has_the_ids_of_transformers(
    request, monkeypatch, models, family, slice_characters
):
    if slice_characters:
        monkeypatch.setattr(slicing, "_SLICE_CHARACTERS", slice_characters)
    both = request.getfixturevalue(family)
    pages = sorted((models.parent / "docs").glob("*.md"))
    text = "<bos>" + "".join(page.read_text() for page in pages)[:200_000] + "> </b> e\u0301" * 9
    for tokenizer in both.ours.values():
        assert tokenizer.encode(text) == both.theirs.encode(text, add_special_tokens=False)


PUBLISHED = ["gemma-first", "gemma-later", "qwen-3.5", "qwen-3.6"]


def published_source(name, models):
    if name == "gemma-first":
        metadata = open_checkpoint(models / "ggml-vocab-gemma-4.gguf").metadata
        return metadata["tokenizer.chat_template"]
    if name == "qwen-3.6":
        path = Path(os.environ.get("OUZEL_PUBLISHED", "/nonexistent")) / "Qwen3.6.jinja"
        if not path.exists():
            pytest.skip("OUZEL_PUBLISHED does not name a folder with Qwen3.6.jinja")
        return path.read_text()
    stem = "google-gemma-4-31B-it" if name == "gemma-later" else "Qwen3.5-4B"
    return (models / "templates" / f"{stem}.jinja").read_text()


@pytest.fixture(params=PUBLISHED)
def published(request, models):
    family = request.param.split("-")[0]
    return family, request.getfixturevalue(family), published_source(request.param, models)


@pytest.mark.parametrize("switch", [{}, {"enable_thinking": True}, {"enable_thinking": False}])
def test_prompts_equal_those_of_transformers(published, switch):
    family, both, source = published
    for tokenizer in both.ours.values():
        template = ChatTemplate({"default": source}, tokenizer)
        for messages, more in conversations(family):
            options = {"add_generation_prompt": True, **more, **switch}
            theirs = both.theirs.apply_chat_template(
                messages, chat_template=source, tokenize=False, **options
            )
            assert template.render(messages, **options) == theirs
            ids = both.theirs.encode(theirs, add_special_tokens=False)
            assert encode_chat(template, messages, **options) == ids


def test_no_special_token_can_be_typed_into_a_message(published):
    _, both, source = published
    specials = both.theirs.added_tokens_decoder
    typed = " ".join(token.content for token in specials.values())
    for tokenizer in both.ours.values():
        template = ChatTemplate({"default": source}, tokenizer)

        def chat(text):
            answer = turn("assistant", text, tool_calls=[CALL], reasoning_content="")
            result = turn("tool", text, tool_call_id="1")
            return [turn("system", text), turn("user", text), answer, result]

        ids, plain = encode_chat(template, chat(typed)), encode_chat(template, chat("plain"))
        assert [t for t in ids if t in specials] == [t for t in plain if t in specials]
        assert tokenizer.decode(ids) == tokenizer.decode(plain).replace("plain", typed)


def test_a_thousand_turns_are_within_the_limits(published):
    _, both, source = published
    messages = [turn(("user", "assistant")[index % 2], f"turn {index}") for index in range(1001)]
    text = ChatTemplate({"default": source}, both.ours["gguf"]).render(messages)
    assert text.count("turn ") == 1001


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("format", ["gguf", "folder"])
def test_gemmas_tokenizer_is_small_and_keeps_to_the_room_that_it_asks_for(gemma, format):
    resident_mib, peak_mib, shares = vocabularies.measure_memory(gemma.paths[format])
    assert resident_mib < 40
    assert peak_mib < 120
    assert max(shares) < 1
