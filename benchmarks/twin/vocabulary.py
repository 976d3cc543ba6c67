"""A twin's tokenizer: a copy of a real one, or a stand-in of the same size and kind."""

import string
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gguf import GGUFReader, GGUFValue, GGUFValueType, TokenType
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

Metadata = dict[str, GGUFValue]
Token = tuple[str, TokenType]

_CONTROL, _VISIBLE = TokenType.CONTROL, TokenType.USER_DEFINED
_GEMMA_SPECIAL_TOKENS = {
    0: ("<pad>", _CONTROL), 1: ("<eos>", _CONTROL), 2: ("<bos>", _CONTROL), 3: ("<unk>", _CONTROL),
    48: ("<|tool_call>", _VISIBLE), 49: ("<tool_call|>", _VISIBLE),
    50: ("<|tool_response>", _VISIBLE), 51: ("<tool_response|>", _VISIBLE),
    52: ('<|"|>', _VISIBLE), 98: ("<|think|>", _CONTROL),
    100: ("<|channel>", _VISIBLE), 101: ("<channel|>", _VISIBLE),
    105: ("<|turn>", _CONTROL), 106: ("<turn|>", _CONTROL),
    110: ("<|image>", _CONTROL), 111: ("<|image|>", _CONTROL), 112: ("<image|>", _CONTROL),
}  # fmt: skip
_GEMMA_FIRST_BYTE = 238
_GEMMA_TEMPLATE = (
    "{{ bos_token }}"
    "{% if enable_thinking %}<|turn>system\n<|think|><turn|>\n{% endif %}"
    "{% for message in messages %}"
    "<|turn>{{ 'model' if message.role == 'assistant' else message.role }}\n"
    "{{ message.content }}<turn|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|turn>model\n"
    "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}"
    "{% endif %}"
)

_QWEN_FIRST_SPECIAL = 248044
_QWEN_SPECIAL_TOKENS = [
    ("<|endoftext|>", _CONTROL), ("<|im_start|>", _CONTROL), ("<|im_end|>", _CONTROL),
    ("<think>", _VISIBLE), ("</think>", _VISIBLE),
]  # fmt: skip
_QWEN_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n"
    "{% if enable_thinking is false %}{{ '\\n</think>\\n\\n' }}{% endif %}"
    "{% endif %}"
)


def copied(path: Path, size: int) -> Metadata:
    """The tokenizer of a GGUF file, padded to `size` tokens."""
    metadata = {}
    for key, field in GGUFReader(path).fields.items():
        if key.startswith("tokenizer."):
            value = field.contents()
            if key == "tokenizer.ggml.tokens":
                value += [text for text, _ in _padding(len(value), size)]
            elif key == "tokenizer.ggml.token_type":
                value += [int(kind) for _, kind in _padding(len(value), size)]
            metadata[key] = GGUFValue(value, *field.types)
    return metadata


def gemma_stand_in(size: int) -> Metadata:
    """BPE over characters, with a token for each byte to fall back on."""
    tokens = [
        _GEMMA_SPECIAL_TOKENS.get(index, (f"<unused{index}>", TokenType.NORMAL))
        for index in range(_GEMMA_FIRST_BYTE)
    ]
    tokens += [(f"<0x{byte:02X}>", TokenType.BYTE) for byte in range(256)]
    characters = string.ascii_letters + string.digits + string.punctuation + "\n\t▁"
    words, merges = _words(characters, "▁", size - len(tokens))
    keys = {
        "model": "gemma4", "padding_token_id": 0, "eos_token_id": 1, "bos_token_id": 2,
        "unknown_token_id": 3, "add_bos_token": True, "add_space_prefix": False,
    }  # fmt: skip
    return _metadata(keys, tokens + words, merges, _GEMMA_TEMPLATE)


def qwen_stand_in(size: int) -> Metadata:
    words, merges = _byte_level_words(_QWEN_FIRST_SPECIAL)
    tokens = words + _QWEN_SPECIAL_TOKENS
    keys = {
        "model": "gpt2", "pre": "qwen35", "padding_token_id": 248044, "eos_token_id": 248046,
        "add_bos_token": False,
    }  # fmt: skip
    return _metadata(keys, tokens + _padding(len(tokens), size), merges, _QWEN_TEMPLATE)


def write_stand_in(folder: Path, size: int) -> None:
    """A tokenizer.json with `size` ordinary tokens."""
    words, merges = _byte_level_words(size)
    ids = {text: index for index, (text, _) in enumerate(words)}
    tokenizer = Tokenizer(models.BPE(ids, [tuple(merge.split(" ")) for merge in merges]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def _byte_level_words(count: int) -> tuple[list[Token], list[str]]:
    """Byte-level BPE spells each byte as a printable character."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    shifted = range(0x100, 0x200 - len(printable))
    return _words([chr(code) for code in (*printable, *shifted)], "Ġ", count)


def _words(characters: Sequence[str], space: str, count: int) -> tuple[list[Token], list[str]]:
    """`count` ordinary tokens, the characters first, and the merges that make the others."""
    texts, merges, pairs = list(characters), [], _spellings(space)
    while len(texts) < count:
        start, letter = next(pairs)
        texts.append(start + letter)
        merges.append(f"{start} {letter}")
    return [(text, TokenType.NORMAL) for text in texts], merges


def _spellings(space: str) -> Iterator[tuple[str, str]]:
    """Every lower-case word, with and without a space before it, as its start and last letter."""
    starts = deque(space + string.ascii_lowercase)
    while True:
        start = starts.popleft()
        for letter in string.ascii_lowercase:
            starts.append(start + letter)
            yield start, letter


def _padding(start: int, size: int) -> list[Token]:
    return [(f"[PAD{index}]", TokenType.UNUSED) for index in range(start, size)]


def _metadata(
    keys: dict[str, Any], tokens: list[Token], merges: list[str], template: str
) -> Metadata:
    types = {str: GGUFValueType.STRING, bool: GGUFValueType.BOOL, int: GGUFValueType.UINT32}
    values = {key: GGUFValue(value, types[type(value)]) for key, value in keys.items()}
    values["tokens"] = GGUFValue([text for text, _ in tokens], GGUFValueType.ARRAY)
    values["token_type"] = GGUFValue([int(kind) for _, kind in tokens], GGUFValueType.ARRAY)
    values["merges"] = GGUFValue(merges, GGUFValueType.ARRAY)
    metadata = {f"tokenizer.ggml.{key}": value for key, value in values.items()}
    return metadata | {"tokenizer.chat_template": GGUFValue(template, GGUFValueType.STRING)}
