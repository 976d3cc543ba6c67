"""Reads the tokenizer in GGUF metadata."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tokenizers

from ouzel.errors import ModelError, one_line
from ouzel.formats import Checkpoint
from ouzel.tokenizer.pretokenizers import FAMILIES, GEMMA4, Family, build_bpe
from ouzel.tokenizer.tokenizer import TokenizerData
from ouzel.tokenizer.vocabulary import TokenIds, Vocabulary, pack_merges

# Picks the tokens of a vocabulary that must be special, whatever type the file gives them.
FindSpecial = Callable[[Container[str]], Iterable[str]]

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = range(1, 6)  # of tokenizer.ggml.token_type


def read_tokenizer(checkpoint: Checkpoint, find_special: FindSpecial) -> TokenizerData:
    metadata = checkpoint.metadata
    family = _family(checkpoint)
    backend, vocabulary = _read_bpe(metadata, family, find_special)

    ids, named_tokens = {}, {}
    for name in ("bos", "eos", "eot", "eom", "unknown", "padding"):
        if (token := metadata.get(f"tokenizer.ggml.{name}_token_id")) is not None:
            if type(token) is not int or not 0 <= token < len(metadata["tokenizer.ggml.tokens"]):
                raise ValueError(f"its {name} token, {token!r}, is not in the vocabulary")
            ids[name] = token
            if name not in ("eot", "eom"):
                named_tokens[f"{name[:3]}_token"] = vocabulary.spelling(token)

    adds_bos = metadata.get("tokenizer.ggml.add_bos_token", family.adds_bos)
    return TokenizerData(
        backend,
        vocabulary,
        bos_id=ids.get("bos") if adds_bos else None,
        stop_ids=[ids[name] for name in ("eos", "eot", "eom") if name in ids],
        named_tokens=named_tokens,
    )


def _family(checkpoint: Checkpoint) -> Family:
    if _choice(checkpoint, "tokenizer.ggml.model", ["gpt2", "gemma4"]) == "gemma4":
        return GEMMA4
    family = FAMILIES[_choice(checkpoint, "tokenizer.ggml.pre", list(FAMILIES))]
    composes = checkpoint.metadata.get("tokenizer.ggml.normalizer.nfc", family.composes)
    return replace(family, composes=bool(composes))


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
    metadata: Mapping[str, Any], family: Family, find_special: FindSpecial
) -> tuple[tokenizers.Tokenizer, Vocabulary]:
    texts = list(metadata["tokenizer.ggml.tokens"])
    kinds = np.array(metadata["tokenizer.ggml.token_type"], np.int64)
    if not len(texts) == len(kinds) > 0:
        raise ValueError(f"it has {len(texts)} tokens and {len(kinds)} token types")
    # Unused tokens are the converter's filler for a padded embedding.
    ids = TokenIds((texts[token], token) for token in np.flatnonzero(kinds != _UNUSED).tolist())
    for special in find_special(ids):  # some releases of Gemma call <eos> an ordinary token
        if kinds[ids[special]] == _NORMAL:
            kinds[ids[special]] = _CONTROL
    added = []
    for token in np.flatnonzero(np.isin(kinds, (_UNKNOWN, _CONTROL, _USER_DEFINED))).tolist():
        ids.setdefault(texts[token], token)
        is_special = bool(kinds[token] != _USER_DEFINED)
        added.append(tokenizers.AddedToken(texts[token], special=is_special, normalized=False))
    merges = pack_merges(metadata["tokenizer.ggml.merges"], ids) if family.lists_merges else None
    return build_bpe(family, ids, merges, added)
