import gc
import json
import weakref

import pytest
import tokenizers

from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.errors import ModelError
from tests.tokenizer.files import encode_chat

HELLO = [{"role": "user", "content": "hello"}]


def edited(tiny, edit):
    description = tiny.files()["tokenizer.json"]
    edit(description)
    return tiny.folder({"tokenizer.json": description})


def configured(tiny, configure):
    backend = tokenizers.Tokenizer.from_str(json.dumps(tiny.files()["tokenizer.json"]))
    configure(backend)
    return load_tokenizer(tiny.folder({"tokenizer.json": backend.to_str()}))


def test_a_post_processor_gives_its_bos_and_no_eos(tiny):
    def configure(backend):
        specials = [("<s>", tiny.BOS), ("</s>", tiny.EOS)]
        template = tokenizers.processors.TemplateProcessing("<s> $A </s>", special_tokens=specials)
        backend.post_processor = tokenizers.processors.Sequence([template])

    assert configured(tiny, configure).encode("ab") == [tiny.BOS, 256]


def test_truncation_padding_and_dropout_are_switched_off(tiny):
    def configure(backend):
        backend.enable_truncation(2)
        backend.enable_padding(length=9)
        backend.model.dropout = 1.0

    assert configured(tiny, configure).encode("ababab") == [256] * 3


def test_stop_ids_come_from_every_file(tiny):
    files = {
        "config.json": {"eos_token_id": tiny.EOS},
        "generation_config.json": {"eos_token_id": [2, 3]},
    }
    checkpoint = tiny.folder(files, eos_token={"content": "<|turn|>"})
    assert load_tokenizer(checkpoint).stop_ids == {2, 3, tiny.EOS, tiny.TURN}


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_ordinary_token_in_config_json_stops_only_without_a_generation_config(tiny, is_nested):
    config = {"eos_token_id": [1, tiny.THINK]}
    files = {"config.json": {"text_config": config} if is_nested else config}
    assert load_tokenizer(tiny.folder(files)).stop_ids == {1, tiny.THINK, tiny.EOS}
    files["generation_config.json"] = {"eos_token_id": 2}
    assert load_tokenizer(tiny.folder(files)).stop_ids == {2, tiny.EOS}


def test_stop_ids_come_from_every_gguf_key(tiny):
    checkpoint = tiny.gguf({"ggml.eot_token_id": 1, "ggml.eom_token_id": 2})
    assert load_tokenizer(checkpoint).stop_ids == {1, 2, tiny.EOS}


def test_filler_in_the_middle_of_a_vocabulary_hides_no_token(tiny):
    changes = {
        "ggml.tokens": ["a", "[PAD1]", "b", "ab", "[PAD4]"],
        "ggml.token_type": [1, 5, 1, 1, 5],
        "ggml.bos_token_id": None,
        "ggml.eos_token_id": None,
    }
    tokenizer = load_tokenizer(tiny.gguf(changes))
    assert (tokenizer.size, tokenizer.decode(range(5))) == (4, "abab")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ggml.model": "bert"}, "'bert'.*gpt2"),
        ({"ggml.pre": "novel"}, "'novel'.*gpt-2.*refact"),
        ({"ggml.pre": None}, "has no tokenizer.ggml.pre"),
        ({"ggml.tokens": None}, "tokenizer.ggml.tokens' is missing"),
        ({"ggml.tokens": 7}, "damaged"),
        ({"ggml.token_type": [1, 1]}, "2 token types"),
        ({"ggml.merges": ["ab"]}, "makes no token"),
        ({"ggml.merges": ["</think> </think>"]}, "makes no token"),
        ({"ggml.merges": ["caf é"]}, "damaged"),
        ({"ggml.merges": [1, 2]}, "damaged"),
        ({"ggml.eos_token_id": 9999}, "eos token, 9999"),
    ],
)
def test_bad_gguf_tokenizers_are_refused_quietly(tiny, capfd, changes, message):
    with pytest.raises(ModelError, match=message):
        load_tokenizer(tiny.gguf(changes))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d.clear(),
        lambda d: d.update(model=[]),
        lambda d: d.update(added_tokens=[{"id": 1}]),
        lambda d: d.update(decoder={"type": "Fuse"}),
        lambda d: d.update(pre_tokenizer={"type": "Novel"}),
        lambda d: d["model"].update(type="Unigram"),
        lambda d: d["model"].update(merges=[["ab", "ab"]]),
        lambda d: d["model"].update(continuing_subword_prefix="###"),
        lambda d: d["model"]["vocab"].update(a=-1),
    ],
)
def test_bad_tokenizer_files_are_refused_quietly(tiny, capfd, edit):
    with pytest.raises(ModelError, match=r"^[^\n]*tokenizer[^\n]*$"):
        load_tokenizer(edited(tiny, edit))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("content", [None, "", '{"model": {', "[]"])
def test_a_missing_or_cut_tokenizer_file_is_named(tiny, content):
    with pytest.raises(ModelError, match=r"tokenizer\.json"):
        load_tokenizer(tiny.folder({"tokenizer.json": content}))


@pytest.mark.parametrize("format", ["folder", "gguf"])
def test_the_checkpoint_is_not_kept(tiny, format):
    checkpoint = getattr(tiny, format)(chat_template="ab")
    template = load_template(checkpoint, load_tokenizer(checkpoint))
    reference = weakref.ref(checkpoint)
    del checkpoint
    gc.collect()
    assert reference() is None
    assert encode_chat(template, HELLO) == [256]


@pytest.mark.parametrize(
    ("files", "source", "expected"),
    [
        ({"chat_template.jinja": "file"}, "config", "file"),
        ({"chat_template.json": {"chat_template": "json"}}, None, "json"),
    ],
)
def test_templates_are_found_in_their_own_files(tiny, files, source, expected):
    checkpoint = tiny.folder(files, chat_template=source)
    assert load_template(checkpoint, load_tokenizer(checkpoint)).render(HELLO) == expected


def test_named_templates_are_chosen_by_whether_there_are_tools(tiny):
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
    for checkpoint in (
        tiny.folder(chat_template=named),
        tiny.gguf({"chat_template.tool_use": "tools"}, chat_template="plain"),
    ):
        template = load_template(checkpoint, load_tokenizer(checkpoint))
        assert template.render(HELLO) == "plain"
        assert template.render(HELLO, tools=[{"name": "f"}]) == "tools"


@pytest.mark.parametrize("source", [None, "", 7, [7], "{% if %}", "{{ 1 | novel }}"])
@pytest.mark.parametrize("files", [{}, {"chat_template.json": "{"}])
def test_a_missing_or_broken_template_fails_only_when_used(tiny, source, files):
    checkpoint = tiny.folder(files, chat_template=source)
    template = load_template(checkpoint, load_tokenizer(checkpoint))
    with pytest.raises(ModelError, match=r"^[^\n]*generate\(\)[^\n]*$"):
        encode_chat(template, HELLO)
