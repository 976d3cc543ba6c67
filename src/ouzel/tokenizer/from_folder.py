"""Reads the tokenizer beside safetensors: tokenizer.json or tiktoken.model, and the configs."""

import io
import json
from binascii import a2b_base64
from collections.abc import Iterable, Mapping
from typing import Any

import tokenizers

from ouzel.errors import ModelError, one_line, quote
from ouzel.formats import Checkpoint, Source, read_json
from ouzel.formats.documents import read_bytes
from ouzel.formats.problems import damaged
from ouzel.tokenizer.pretokenizers import KIMI, build_bpe
from ouzel.tokenizer.tokenizer import TokenizerData
from ouzel.tokenizer.tokenizer_file import read_tokenizer_file
from ouzel.tokenizer.vocabulary import SPACE_SIGN, TokenIds, Vocabulary, alphabet, to_byte_letters

_CHARACTER_DECODERS = [  # those of a vocabulary that is spelled in characters
    {"type": "Replace", "pattern": {"String": SPACE_SIGN}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
]
_KIMI_CLASS = "TikTokenTokenizer"  # its code has the pattern, which tiktoken.model lacks
_RESERVED_TOKENS = 256  # the special tokens that follow tiktoken's ranks, named or not
_ADDED_FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


def read_tokenizer(checkpoint: Checkpoint) -> TokenizerData:
    settings = _settings(checkpoint, "tokenizer_config.json")
    named_tokens = _named_tokens(_settings(checkpoint, "special_tokens_map.json"))
    named_tokens |= _named_tokens(settings)
    if _uses_tiktoken(checkpoint, settings):
        (backend, vocabulary), bos_id = _read_tiktoken(checkpoint, settings), None
    else:
        backend, vocabulary, bos_id = _read_bpe(checkpoint, settings, named_tokens.values())
    named_ids = {name: backend.token_to_id(text) for name, text in named_tokens.items()}
    if bos_id is None and settings.get("add_bos_token"):
        bos_id = named_ids.get("bos_token")

    stop_ids = _listed_stop_ids(checkpoint, backend)
    if (eos_id := named_ids.get("eos_token")) is not None:
        stop_ids.append(eos_id)
    return TokenizerData(backend, vocabulary, bos_id, stop_ids, named_tokens)


def _settings(checkpoint: Checkpoint, file_name: str) -> dict[str, Any]:
    source = checkpoint.companions.get(file_name)
    return read_json(source) if source is not None else {}


def _required(checkpoint: Checkpoint, file_name: str) -> Source:
    if file_name not in checkpoint.companions:
        raise ModelError(f"{checkpoint.name} has no {file_name}; download it into that folder")
    return checkpoint.companions[file_name]


def _uses_tiktoken(checkpoint: Checkpoint, settings: dict[str, Any]) -> bool:
    """Where there are both files, the class that is named chooses, as it does in transformers."""
    has_ranks = "tiktoken.model" in checkpoint.companions
    is_named = settings.get("tokenizer_class") == _KIMI_CLASS
    if "tokenizer.json" in checkpoint.companions:
        return has_ranks and is_named
    return has_ranks or is_named


def _read_tiktoken(
    checkpoint: Checkpoint, settings: dict[str, Any]
) -> tuple[tokenizers.Tokenizer, Vocabulary]:
    """Kimi's tokenizer. Its special tokens are listed only in tokenizer_config.json."""
    _required(checkpoint, "tokenizer_config.json")
    if (name := settings.get("tokenizer_class")) != _KIMI_CLASS:
        raise ModelError(
            f"{checkpoint.name} has a tiktoken.model for the unsupported tokenizer_class "
            f"'{one_line(name)}'; use a model with Kimi's {_KIMI_CLASS}, or with a tokenizer.json"
        )
    if not (listed := settings.get("added_tokens_decoder")):
        raise ValueError("tokenizer_config.json lists no special tokens")
    names = {int(id): token["content"] for id, token in listed.items()}
    source = _required(checkpoint, "tiktoken.model")
    ids = _read_ranks(source)
    count = len(ids)
    if (first := min(names)) != count:
        raise damaged(source, f"it has {count:,} tokens, and the special ones start at {first:,}")
    if absent := [byte for byte in range(256) if to_byte_letters(bytes([byte])) not in ids]:
        raise damaged(source, f"it has no token for the byte 0x{absent[0]:02X}")

    reserved = {id: f"<|reserved_token_{id}|>" for id in range(count, count + _RESERVED_TOKENS)}
    added = []
    for token, text in (reserved | names).items():
        if ids.setdefault(text, token) != token:
            raise ValueError(f"two tokens are spelled {quote(text)}")
        added.append(tokenizers.AddedToken(text, special=True, normalized=False))
    return build_bpe(KIMI, ids, None, added)


def _read_ranks(source: Source) -> TokenIds:
    """tiktoken.model has a line for each token: its bytes in Base64, and its rank."""
    ids = TokenIds()
    for number, line in enumerate(io.BytesIO(read_bytes(source)), start=1):
        if line.isspace():
            continue
        expected = len(ids)
        try:
            encoded, rank = line.split()
            token, is_next = a2b_base64(encoded, strict_mode=True), int(rank) == expected
        except ValueError:
            raise damaged(source, f"line {number:,} is not a token in Base64 and a rank") from None
        if not is_next:
            raise damaged(source, f"line {number:,} does not have the next rank, {expected}")
        if ids.setdefault(to_byte_letters(token), expected) != expected:
            raise damaged(source, f"line {number:,} repeats a token")
    return ids


def _read_bpe(
    checkpoint: Checkpoint, settings: dict[str, Any], named: Iterable[str]
) -> tuple[tokenizers.Tokenizer, Vocabulary, int | None]:
    """The backend and the vocabulary of tokenizer.json, and the BOS id if it adds one.

    The table of ids is freed on return. Objects made while it lived would pin its part of the heap.
    """
    description, ids, merges = read_tokenizer_file(_required(checkpoint, "tokenizer.json"))
    model = description["model"]
    byte_level = _is_byte_level(checkpoint, description)
    if merges is None:
        raise ValueError("it has no vocab, or no merges")
    added = description.setdefault("added_tokens", [])
    for token in added:
        ids.setdefault(token["content"], token["id"])
    for token in _configured_tokens(settings, after=max(ids.values())):
        if ids.setdefault(token["content"], token["id"]) == token["id"]:
            added.append(token)
    added_texts = [token["content"] for token in added]
    whole_words = bool(model.get("ignore_merges"))
    vocabulary = Vocabulary(ids, merges, added_texts, byte_level, whole_words)

    whole = [model.get("unk_token"), *named, *added_texts]
    # Dropout, which skips merges at random, is for training.
    model.update(vocab=alphabet(ids, whole), dropout=None, ignore_merges=False)
    backend = tokenizers.Tokenizer.from_str(json.dumps(description | {"post_processor": None}))
    return backend, vocabulary, _processor_bos(description)


def _is_byte_level(checkpoint: Checkpoint, description: dict[str, Any]) -> bool:
    """Which of the two kinds of BPE this is. Any other tokenizer is refused."""
    model, decoder = description["model"], description.get("decoder") or {}
    has_affixes = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model.get("type", "BPE") == "BPE" and not has_affixes:
        if decoder.get("type") == "ByteLevel":
            return True
        if decoder.get("decoders") == _CHARACTER_DECODERS and model.get("byte_fallback"):
            return False
    kind = f"{decoder.get('type', 'plain')} {model.get('type', 'BPE')}"
    raise ModelError(
        f"{checkpoint.name} has an unsupported kind of tokenizer ({one_line(kind)}); "
        "use a model with a byte-level BPE tokenizer, or one like Gemma's"
    )


def _configured_tokens(settings: dict[str, Any], after: int) -> list[dict[str, Any]]:
    """Added tokens past the end of tokenizer.json, which only tokenizer_config.json lists."""
    listed = settings.get("added_tokens_decoder") or {}
    return [
        _ADDED_FLAGS | token | {"id": int(id)} for id, token in listed.items() if int(id) > after
    ]


def _processor_bos(description: dict[str, Any]) -> int | None:
    processor = description.get("post_processor") or {}
    for step in processor.get("processors", [processor]):
        match step:
            case {"single": [{"SpecialToken": {"id": name}}, *_]}:
                return int(step["special_tokens"][name]["ids"][0])
    return None


def _named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    extra = settings.get("extra_special_tokens")
    tokens = {}
    for name, value in (settings | (extra if isinstance(extra, dict) else {})).items():
        match value:
            case str(text) | {"content": str(text)} if name.endswith("_token"):
                tokens[name] = text
    return tokens


def _listed_stop_ids(checkpoint: Checkpoint, backend: tokenizers.Tokenizer) -> list[int]:
    """The generation config's ids. config.json may be stale, so it adds only special tokens."""
    config = checkpoint.metadata
    configured = _eos_ids(config) + _eos_ids(config.get("text_config") or {})
    if not (ids := _eos_ids(_settings(checkpoint, "generation_config.json"))):
        return configured
    added = backend.get_added_tokens_decoder()
    return ids + [token for token in configured if token in added and added[token].special]


def _eos_ids(settings: Mapping[str, Any]) -> list[int]:
    listed = settings.get("eos_token_id")
    ids = listed if isinstance(listed, list) else [listed]
    return [token for token in ids if type(token) is int and token >= 0]
