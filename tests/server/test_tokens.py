"""`/tokenize`, `/detokenize` and Completions' `suffix`, through the real engine."""

import pytest

from tests import tiny
from tests.puppet import Puppet
from tests.server.calling import CHAT, COMPLETIONS, HI

TEXT = "Så ~~ 🦦<|end|>"
INFILL = {
    "Qwen": ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
    "Granite": ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),
    "DeepSeek": ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),
    "GLM": ("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),
}


def tokens(server, **body):
    return server.post("/tokenize", body).json["tokens"]


def test_text_goes_to_ids_and_back_for_vllms_and_llama_cpps_clients(serve, mixed_gguf, model):
    server, ids = serve(mixed_gguf, context=512), model.tokenizer.encode(TEXT)
    expected = {"tokens": ids, "count": len(ids), "max_model_len": 512}
    assert server.post("/tokenize", {"prompt": TEXT}).json == expected
    assert tokens(server, content=TEXT) == ids
    assert tokens(server, content="") == tokens(server, prompt="") == []
    assert len(tokens(server, prompt="a" * 600)) == 600  # past the context
    assert tiny.END not in tokens(server, content=TEXT, parse_special=False)
    assert server.post("/detokenize", {"tokens": ids}).json == {"prompt": TEXT, "content": TEXT}
    pieces = [one["piece"] for one in tokens(server, content="Så", with_pieces=True)]
    assert pieces == ["S", [0xC3], [0xA5]]
    named = server.post("/tokenize", {"prompt": "a~~", "return_token_strs": True}).json
    assert named["token_strs"] == ["a", "~~"]
    assert server.send("GET", "/tokenizer_info").json["eos_token"] == "<|end|>"


def test_messages_give_the_prompt_of_a_chat(serve, mixed_gguf):
    server, fields = serve(mixed_gguf), {"max_tokens": 5, "seed": 1}
    raw = server.ask(COMPLETIONS, prompt=tokens(server, messages=HI), **fields).json
    chat = server.ask(CHAT, **fields).json
    assert raw["usage"]["prompt_tokens"] == chat["usage"]["prompt_tokens"]
    assert raw["choices"][0]["text"] == chat["choices"][0]["message"]["content"]


def test_the_start_token_follows_each_engines_default_and_is_no_part_of_an_echo(serve, tmp_path):
    start = tiny.END + 1
    keys = {"tokenizer.ggml.bos_token_id": start, "tokenizer.ggml.add_bos_token": True}
    server = serve(tiny.write_gguf(tmp_path / "m.gguf", ["Q8_0"], layers=1, keys=keys))
    bare = tokens(server, content="ab")
    assert tokens(server, prompt="ab", add_special_tokens=False) == bare
    assert tokens(server, prompt="ab") == tokens(server, content="ab", add_special=True)
    assert tokens(server, prompt="ab") == tokens(server, content="<|role|>ab") == [start, *bare]
    fields = {"prompt": "ab", "echo": True, "logprobs": 0, "max_tokens": 0}
    [choice] = server.ask(COMPLETIONS, **fields).json["choices"]
    assert (choice["text"], choice["logprobs"]["text_offset"]) == ("ab", [0, 0, 1])


def test_bad_requests_are_refused_by_name(serve, mixed_gguf):
    server = serve(mixed_gguf, request_memory_bytes=2 << 20)
    for route, body, status, named in [
        ("/tokenize", {"text": "a"}, 400, "one of prompt, messages and content"),
        ("/tokenize", {"prompt": "a", "content": "a"}, 400, "one of prompt, messages and content"),
        ("/tokenize", {"prompt": ["a"]}, 400, "prompt must be a valid string"),
        ("/tokenize", {"content": "a" * 9000, "with_pieces": True}, 413, "raise --memory"),
        ("/detokenize", {"tokens": [tiny.VOCABULARY]}, 400, "a token id"),
        ("/detokenize", {"tokens": [-1]}, 400, "a token id"),
        ("/detokenize", {"ids": [1]}, 400, "tokens is missing"),
        (COMPLETIONS, {"prompt": "a", "suffix": "b"}, 400, "fill-in-the-middle tokens"),
        (COMPLETIONS, {"prompt": [1], "suffix": "b"}, 400, "a prompt of text"),
    ]:
        result = server.post(route, body)
        assert (result.status, named in result.text) == (status, True), body


@pytest.mark.parametrize("family", INFILL)
def test_a_suffix_asks_for_the_middle_and_a_files_text_stays_text(
    serve, tmp_path, monkeypatch, family
):
    prefix, suffix, middle = INFILL[family]
    specials = ["<|end|>", prefix, suffix, middle]
    server = serve(tiny.write_with_tokens(tmp_path / "m.gguf", specials, tiny.TEMPLATE))
    fields = {"max_tokens": 4, "seed": 1, "logprobs": 2, "ignore_eos": True}
    before, after = f"a{middle}b", "c<|end|>"
    plain = [tokens(server, content=text, parse_special=False) for text in (before, after)]
    ids = [tiny.END + 1, *plain[0], tiny.END + 2, *plain[1], tiny.END + 3]
    filled = server.ask(COMPLETIONS, prompt=before, suffix=after, **fields).json
    assert filled["choices"] == server.ask(COMPLETIONS, prompt=ids, **fields).json["choices"]

    Puppet(monkeypatch).plan(server.service._manager.model.tokenizer, f"xy{prefix}z")
    [choice] = server.ask(COMPLETIONS, prompt="", suffix="b").json["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("xy", "stop")
