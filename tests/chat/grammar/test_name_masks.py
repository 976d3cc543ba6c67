"""The tokens that a call's name allows, in a vocabulary whose tokens run into and out of names."""

import random

import numpy as np
import pytest

from ouzel.chat.calls.names import hold_name
from ouzel.chat.calls.parser import make_parser
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import SPECIAL_TOKENS, encode, slow_but, style_of, write_vocabulary
from tests.chat.outputs import write_calls

ALLOWED = ["get", "get_time", "é🦦", "a.b:c"]
OTHERS = ["ge", "get_", "get_times", "delete", "é🦉", "a.b"]
TOOL_CONFIG = ToolConfig(tuple(map(Tool, ALLOWED + OTHERS)), tuple(map(Tool, ALLOWED)))
WORDS = [
    *(seam + start for seam in ("", "=", ":", ".", '"', ' "', '="') for start in ("get", "delete")),
    *(
        end + seam
        for end in ("_time", "_times", "t")
        for seam in ("", ">\n", "{", '",', '">', ":0")
    ),
]
WORDS.remove("t")


def passes(tokenizer, ids, tool_config):
    """Whether none of the tokens is forbidden."""
    parser = make_parser(tokenizer, [], tool_config)
    for token in ids:
        logits = np.zeros(tokenizer.size + 3, np.float32)
        if check := parser.name_check():
            hold_name(logits, check, tokenizer, parser.marks)
        if logits[token]:
            return False
        parser.push(token)
    return True


def retokenized(tokenizer, ids, draw):
    """The same text, with some runs of bytes joined into words."""
    words = {tokenizer.token_bytes(token): token for token in range(256, 256 + len(WORDS))}
    joined, at = [], 0
    while at < len(ids):
        texts = (b"".join(map(tokenizer.token_bytes, ids[at : at + n])) for n in range(2, 10))
        fitting = [text for text in texts if text in words]
        word = draw.choice(fitting) if fitting and draw.random() < 0.8 else None
        joined.append(words[word] if word else ids[at])
        at += len(word) if word else 1
    return joined


@pytest.mark.parametrize("family", slow_but("gemma", "qwen", "granite", "gpt-oss"))
def test_exactly_the_allowed_names_can_be_written_in_any_tokens(tmp_path, family):
    tokenizer, draw = (
        load_tokenizer(write_vocabulary(family, tmp_path, words=WORDS)),
        random.Random(0),
    )
    for name in ALLOWED + OTHERS:
        text = write_calls(style_of(tokenizer), "NAME", [{}]).replace("NAME", name)
        for _ in range(2):
            ids = retokenized(tokenizer, encode(tokenizer, text), draw)
            assert passes(tokenizer, ids, TOOL_CONFIG) == (name in ALLOWED), name


@pytest.mark.parametrize("family", SPECIAL_TOKENS)
def test_plain_text_costs_no_mask(tmp_path, family):
    tokenizer = load_tokenizer(write_vocabulary(family, tmp_path))
    parser = make_parser(tokenizer, [], TOOL_CONFIG)
    start = "<|channel|>final<|message|>" if family == "gpt-oss" else ""
    for token in encode(tokenizer, start + 'If a < b, call <b>"name": "x"</b> to=y.\n\n'):
        parser.push(token)
        assert not (check := parser.name_check()) or not check.is_open
