"""The tokenizer and the chat templates in GGUF metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.text.dialects import find_dialect
from ouzel.text.merges import Merges
from ouzel.text.tokenizer import Tokenizer, one_line
from ouzel.text.vocabulary import SPACE, Vocabulary, alphabet

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)  # of tokenizer.ggml.token_type


@dataclass(frozen=True)
class _Family:
    """What tokenizer.json would say, and GGUF only names."""

    patterns: tuple[str, ...]  # each in turn splits the text into words, which no merge crosses
    byte_level: bool = True  # or else it is spelled in characters
    composes: bool = False  # normalizes to NFC
    prefers_whole_words: bool = False  # a word in the vocabulary skips the merges
    adds_bos: bool = False  # where the file does not say


_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT4_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN35_WORDS = (  # marks stay with their letters
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_GEMMA4 = _Family((), byte_level=False, adds_bos=True)
_FAMILIES = {  # of the model "gpt2", by tokenizer.ggml.pre
    "gpt-2": _Family((_GPT2_WORDS,)),
    "llama-bpe": _Family((_GPT4_WORDS,), prefers_whole_words=True, adds_bos=True),
    "qwen2": _Family((_GPT4_WORDS.replace("{1,3}", ""),), composes=True),
    "qwen35": _Family((_QWEN35_WORDS,), composes=True),
    # llama.cpp splits digits off first, as for starcoder. Granite's own tokenizer does not, and
    # the two disagree on spaces before a digit.
    "refact": _Family((_GPT2_WORDS,)),
    "starcoder": _Family((r"\p{N}", _GPT2_WORDS)),
}


def read_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    metadata = checkpoint.metadata
    family = _family(checkpoint)
    backend, vocabulary = _read_bpe(metadata, family)

    ids, named_tokens = {}, {}
    for name in ("bos", "eos", "eot", "eom", "unknown", "padding"):
        if (token := metadata.get(f"tokenizer.ggml.{name}_token_id")) is not None:
            if type(token) is not int or not 0 <= token < len(metadata["tokenizer.ggml.tokens"]):
                raise ValueError(f"its {name} token, {token!r}, is not in the vocabulary")
            ids[name] = token
            if name not in ("eot", "eom"):
                named_tokens[f"{name[:3]}_token"] = vocabulary.spelling(token)

    adds_bos = metadata.get("tokenizer.ggml.add_bos_token", family.adds_bos)
    return Tokenizer(
        backend,
        vocabulary,
        bos_id=ids.get("bos") if adds_bos else None,
        stop_ids=[ids[name] for name in ("eos", "eot", "eom") if name in ids],
        named_tokens=named_tokens,
    )


def read_templates(checkpoint: Checkpoint) -> dict[str, str]:
    keys = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
    sources = {name: checkpoint.metadata.get(key) for name, key in keys.items()}
    return {name: source for name, source in sources.items() if isinstance(source, str)}


def _family(checkpoint: Checkpoint) -> _Family:
    if _choice(checkpoint, "tokenizer.ggml.model", ["gpt2", "gemma4"]) == "gemma4":
        return _GEMMA4
    return _FAMILIES[_choice(checkpoint, "tokenizer.ggml.pre", list(_FAMILIES))]


def _choice(checkpoint: Checkpoint, key: str, supported: list[str]) -> str:
    if key not in checkpoint.metadata:
        raise ModelError(f"{checkpoint.name} has no {key}; convert the model again")
    if (name := checkpoint.metadata[key]) not in supported:
        raise ModelError(
            f"{checkpoint.name} has the unsupported {key} '{one_line(name)}'; "
            f"use a model with one of: {', '.join(supported)}"
        )
    return str(name)


def _read_bpe(
    metadata: Mapping[str, Any], family: _Family
) -> tuple[tokenizers.Tokenizer, Vocabulary]:
    texts = list(metadata["tokenizer.ggml.tokens"])
    kinds = np.array(metadata["tokenizer.ggml.token_type"], np.int64)
    if not len(texts) == len(kinds) > 0:
        raise ValueError(f"it has {len(texts)} tokens and {len(kinds)} token types")
    # Unused tokens are the converter's filler for a padded embedding.
    ids = {texts[token]: token for token in np.flatnonzero(kinds != _UNUSED).tolist()}
    for marker in find_dialect(ids).markers:  # some releases of Gemma call <eos> an ordinary token
        if kinds[ids[marker]] == _NORMAL:
            kinds[ids[marker]] = _CONTROL
    added = [
        tokenizers.AddedToken(
            texts[token], special=bool(kinds[token] != _USER_DEFINED), normalized=False
        )
        for token in np.flatnonzero(np.isin(kinds, (_UNKNOWN, _CONTROL, _USER_DEFINED)))
    ]
    vocabulary = Vocabulary(
        ids,
        Merges(metadata["tokenizer.ggml.merges"], ids),
        byte_level=family.byte_level,
        prefers_whole_words=family.prefers_whole_words,
    )
    backend = _speller(alphabet(ids, (token.content for token in added)), family)
    backend.add_tokens(added)
    return backend, vocabulary


def _speller(letters: dict[str, int], family: _Family) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer(models.BPE(letters, [], byte_fallback=not family.byte_level))
    if not family.byte_level:
        backend.normalizer = normalizers.Replace(" ", SPACE)
        return backend
    if family.composes:
        backend.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(tokenizers.Regex(p), "isolated") for p in family.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    return backend
