"""Seeded text in many scripts, and a vocabulary for it whose merges run across words.

So a tokenizer that splits words in a wrong place gives other ids.
"""

import base64
import json
import random
from functools import cache

import tiktoken
import tokenizers
from tokenizers import pre_tokenizers

from tests.tokenizer.files import write_folder, write_gguf

PLAIN = [
    "the", "otter", "Otter", "'s", "'LL", "'", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u3000",
    "7", "2048", "٣", "½", ".", "/", "(", "_", "$", "<", "…", "。", "🦦", "水獺", "河", "かわ",
    "ウソ", "ー", "수달", "\x00", "\u200b",
]  # fmt: skip
CASED = ["HTTP", "É", "é", "Выдра", "ǅ", "ʰ"]
MARKED = ["e\u0301", "น้ำ", "क्षेत्र", "\ufe0f"]
RARE_HAN = ["々", "〇", "㐀", "𠀀", "龦", "⺁"]
FRAGMENTS = [*PLAIN, *CASED, *MARKED, *RARE_HAN]
WHOLE_WORD = "zebra"  # a token that no merge makes

# As in the publisher's tokenization_kimi.py.
KIMI_PATTERN = "|".join(
    [
        r"[\p{Han}]+",
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*"
        r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+"
        r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)
KIMI_NAMES = {0: "[BOS]", 1: "[EOS]", 2: "<|im_end|>", 11: "<|tool_call_begin|>", 255: "[PAD]"}


def texts(count, fragments=FRAGMENTS):
    draw = random.Random(0)
    return ["".join(draw.choices(fragments, k=draw.randrange(1, 20))) for _ in range(count)]


@cache
def tables():
    """The ids by spelling, and the merges. Most pairs of fragments become tokens."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=4000, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    backend.train_from_iterator([a + b for a in FRAGMENTS for b in FRAGMENTS], trainer)
    model = json.loads(backend.to_str())["model"]
    return model["vocab"] | {WHOLE_WORD: len(model["vocab"])}, model["merges"]


def as_ranks(ids):
    """The same tokens as bytes, for tiktoken."""
    visible = {ord(letter) for letter in pre_tokenizers.ByteLevel.alphabet() if ord(letter) < 256}
    others = [byte for byte in range(256) if byte not in visible]
    letters = {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(others)}
    return {bytes(map(letters.get, text)): token for text, token in ids.items()}


def write_named(folder, pre, specials=("<s>", "</s>"), changes=None):
    """A GGUF file that names its kind of tokenizer. The first `specials` are its BOS and EOS."""
    ids, merges = tables()
    added = [{"id": id, "content": m, "special": True} for id, m in enumerate(specials, len(ids))]
    files = {
        "tokenizer.json": {"model": {"vocab": ids, "merges": merges}, "added_tokens": added},
        "tokenizer_config.json": {"bos_token": specials[0], "eos_token": specials[1]},
    }
    return write_gguf(folder, files, {"ggml.pre": pre, **(changes or {})})


def kimi_files(ranks):
    lines = (f"{base64.b64encode(data).decode()} {ranks[data]}\n" for data in ranks)
    listed = {
        len(ranks) + offset: {"content": name, "special": "tool" not in name}
        for offset, name in KIMI_NAMES.items()
    }
    settings = {"bos_token": "[BOS]", "eos_token": "[EOS]", "added_tokens_decoder": listed}
    return {
        "tiktoken.model": "".join(lines),
        "tokenizer_config.json": {"tokenizer_class": "TikTokenTokenizer", **settings},
    }


def write_kimi(folder, ranks=None):
    return write_folder(folder, kimi_files(ranks or as_ranks(tables()[0])))


def kimi_encoding(ranks):
    """What the publisher's code gives to tiktoken."""
    special = {
        KIMI_NAMES.get(id - len(ranks), f"<|reserved_token_{id}|>"): id
        for id in range(len(ranks), len(ranks) + 256)
    }
    return tiktoken.Encoding(
        "kimi", pat_str=KIMI_PATTERN, mergeable_ranks=ranks, special_tokens=special
    )
