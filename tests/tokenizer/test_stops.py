"""Each family's stop tokens and other special tokens, from both formats."""

import json

import pytest
import tokenizers

from ouzel.chat.loading import load_tokenizer
from ouzel.tokenizer import Detokenizer
from tests.tokenizer.files import write_folder, write_gguf

# The tokens that end an answer, and others that the parsers read.
SPECIAL_TOKENS = {
    "gpt-oss": (
        "<|return|> <|call|> <|endoftext|>",
        "<|end|> <|start|> <|channel|> <|constrain|> <|message|>",
    ),
    "glm": ("<|endoftext|> <|user|> <|observation|>", "[gMASK] <|assistant|> <think> </think>"),
    "deepseek": (
        "<｜end▁of▁sentence｜>",
        "<｜begin▁of▁sentence｜> <｜tool▁calls▁begin｜> ｜DSML｜",
    ),
    "kimi": ("[EOS] <|im_end|>", "<|im_middle|> <|tool_calls_section_begin|>"),
    "nemotron": ("</s> <|im_end|>", "<|im_start|> <think> </think> <tool_call>"),
    "ling": ("<|role_end|> <|endoftext|>", "<role> <think> </think> <arg_value>"),
    "ling-spelled": ("<|role_end|> <|endoftext|>", "<role>"),
    "qwen": ("<|im_end|> <|endoftext|>", "<|im_start|> <think> </think> <tool_call>"),
}


@pytest.fixture(params=[write_folder, write_gguf], ids=["folder", "gguf"])
def load(request, tiny, tmp_path):
    def load(specials, eos):
        description = tiny.files()["tokenizer.json"] | {"added_tokens": []}
        backend = tokenizers.Tokenizer.from_str(json.dumps(description))
        backend.add_special_tokens(["<s>", *specials])
        files = {
            "tokenizer.json": json.loads(backend.to_str()),
            "tokenizer_config.json": {"bos_token": "<s>", "eos_token": eos},
        }
        return load_tokenizer(request.param(tmp_path, files))

    return load


@pytest.mark.parametrize("family", SPECIAL_TOKENS)
def test_all_stop_tokens_are_known_and_other_special_tokens_are_streamed(load, family):
    stops, others = map(str.split, SPECIAL_TOKENS[family])
    tokenizer = load([*stops, *others, "<listed>"], eos="<listed>")
    assert tokenizer.stop_ids == {tokenizer.added_ids[stop] for stop in [*stops, "<listed>"]}
    assert list(map(Detokenizer(tokenizer).push, tokenizer.encode("".join(others)))) == others


def test_the_end_of_a_harmony_message_is_no_stop_even_if_the_files_list_it(load):
    stops, others = map(str.split, SPECIAL_TOKENS["gpt-oss"])
    tokenizer = load([*stops, *others], eos="<|end|>")
    assert tokenizer.stop_ids == {tokenizer.added_ids[stop] for stop in stops}


def test_another_family_may_stop_at_the_same_special_token(load):
    tokenizer = load(["<|user|>", "<|end|>"], eos="<|end|>")
    assert tokenizer.stop_ids == {tokenizer.added_ids["<|end|>"]}
