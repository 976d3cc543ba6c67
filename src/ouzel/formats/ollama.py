"""The GGUF files of Ollama's own converter, under the names and keys that llama.cpp gives them.

Their weights lie as in llama.cpp's files, so only the header is translated.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ouzel.errors import ModelError
from ouzel.formats.checkpoint import Checkpoint, StoredTensor
from ouzel.formats.source import Source

Metadata = dict[str, Any]

_ARCHITECTURE, _PRE, _TYPES = (
    "general.architecture",
    "tokenizer.ggml.pre",
    "tokenizer.ggml.token_type",
)
_SCORES, _ADDS_PADDING = "tokenizer.ggml.scores", "tokenizer.ggml.add_padding_token"
_TRANSLATED = "ouzel.from_ollama"

_QWEN_NAMES = {"ssm_dt": "ssm_dt.bias"}
# By architecture, the tensors of a layer that llama.cpp names otherwise.
_NAMES: Mapping[str, Mapping[str, str]] = {
    "gemma4": {"ffn_gate_inp.per_expert_scale": "ffn_down_exps.scale"},
    "gpt-oss": {},
    "gptoss": {
        "attn_out.weight": "attn_output.weight",
        "attn_out.bias": "attn_output.bias",
        "attn_sinks": "attn_sinks.weight",
    },
    **dict.fromkeys(("qwen35", "qwen35moe", "qwen3next"), _QWEN_NAMES),
}
_LAYER_TENSOR = re.compile(r"(blk\.\d+\.)(.*)")
# The towers, and a multi-token head that the converter leaves partly as it was published.
_OTHER_TENSOR = re.compile(r"(v|a|mm|mtp|model\.vision_tower)\.")
# The towers' keys, and those that change nothing for text.
_OTHER_KEY = re.compile(r"(vision\.|audio\.|(rope\.)?mrope_|source_)")

_FIRST_MXFP4 = 4  # the type's number, before ggml had the type
_USER_DEFINED, _UNUSED = 4, 5  # of tokens
_FILLER_SCORE = -1  # a real token's score is its id


def is_from_ollama(checkpoint: Checkpoint) -> bool:
    return checkpoint.format == "gguf" and _TRANSLATED in checkpoint.metadata


def refuse_first_layout(source: Source, architecture: str, name: str, type_id: int) -> None:
    """Refuse the first files of gpt-oss. Their gates and their nibbles are in another order."""
    if architecture == "gptoss" and (type_id == _FIRST_MXFP4 or ".ffn_gate_up_exps." in name):
        raise ModelError(
            f"{source.name} is gpt-oss in the layout that Ollama gave up in October 2025; "
            "pull it again with Ollama, or with `ouzel pull gpt-oss-20b` or `gpt-oss-120b`"
        )


def translate(
    metadata: Metadata, tensors: list[StoredTensor]
) -> tuple[Metadata, list[StoredTensor]]:
    """The language model of a file that Ollama converted. Any other file is left as it is."""
    architecture = str(metadata.get(_ARCHITECTURE))
    if architecture not in _NAMES or not _has_ollamas_marks(metadata):
        return metadata, tensors
    names, prefix = _NAMES[architecture], f"{architecture}."
    tensors = [_renamed(one, names) for one in tensors if not _OTHER_TENSOR.match(one.name)]
    config = {k.removeprefix(prefix): v for k, v in metadata.items() if k.startswith(prefix)}
    config = {key: value for key, value in config.items() if not _OTHER_KEY.match(key)}
    others = {key: value for key, value in metadata.items() if not key.startswith(prefix)}

    if architecture == "gemma4":
        others["tokenizer.ggml.model"] = "gemma4"  # it says "llama", but lists merges
    elif architecture == "gptoss":
        others |= {_ARCHITECTURE: "gpt-oss", _PRE: "gpt-4o"}
        config.setdefault("rope.scaling.type", "yarn")
    elif names is _QWEN_NAMES:
        config = _qwen_config(config)
        # Qwen3-Next is written as Qwen3.5, but keeps its own order of value heads.
        if any(one.name.endswith(".ssm_ba.weight") for one in tensors):
            others |= {_ARCHITECTURE: "qwen3next", _PRE: "qwen2"}
    config = {f"{others[_ARCHITECTURE]}.{key}": value for key, value in config.items()}
    return {**_with_unused_fillers(others), **config, _TRANSLATED: True}, tensors


def _has_ollamas_marks(metadata: Metadata) -> bool:
    """Of these families, llama.cpp gives scores only to Gemma, under a tokenizer of that name.

    Ollama's later copies of Gemma have that name too, but keep a key that llama.cpp never writes.
    """
    is_named_otherwise = metadata.get("tokenizer.ggml.model") != "gemma4"
    return _SCORES in metadata and (is_named_otherwise or _ADDS_PADDING in metadata)


def _renamed(tensor: StoredTensor, names: Mapping[str, str]) -> StoredTensor:
    found = _LAYER_TENSOR.fullmatch(tensor.name)
    return (
        replace(tensor, name=found[1] + names[found[2]]) if found and found[2] in names else tensor
    )


def _qwen_config(config: Metadata) -> Metadata:
    config = dict(config)
    counts = config.get("attention.head_count_kv")  # by layer, with 0 for a recurrent one
    if isinstance(counts, list):
        full = [count for count in counts if count]
        if full and full.count(full[0]) == len(full):
            config["attention.head_count_kv"] = full[0]
            config["attention.recurrent_layers"] = [not count for count in counts]
    if "norm_top_k_prob" in config:
        config["expert_weights_norm"] = config.pop("norm_top_k_prob")
    if config.get("ssm.v_head_reordered") is True:  # as in llama.cpp's files
        del config["ssm.v_head_reordered"]
    return config


def _with_unused_fillers(metadata: Metadata) -> Metadata:
    """Ollama pads a vocabulary with tokens such as "[PAD0]", which would pass for added ones."""
    kinds, scores = metadata.get(_TYPES, []), metadata[_SCORES]
    if not (_is_numbers(kinds) and _is_numbers(scores) and len(kinds) == len(scores)):
        return metadata
    is_filler = (np.array(kinds) == _USER_DEFINED) & (np.array(scores) == _FILLER_SCORE)
    return metadata | {_TYPES: np.where(is_filler, _UNUSED, np.array(kinds))}


def _is_numbers(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, int | float) for item in value)
    return isinstance(value, np.ndarray)
