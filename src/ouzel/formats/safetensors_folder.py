"""A checkpoint folder: config.json, safetensors in one file or in shards, and the tokenizer."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ouzel.errors import ModelError, quote, quote_some
from ouzel.formats.checkpoint import Checkpoint, StoredTensor, is_skipped
from ouzel.formats.compressed import (
    check_compression,
    has_modelopt_scales,
    is_compressed,
    join_compressed,
)
from ouzel.formats.documents import read_json
from ouzel.formats.gguf_splits import part_names
from ouzel.formats.minifloats import check_quantization_config, join_scales, quantization_config
from ouzel.formats.mlx import check_quantization, join_planes
from ouzel.formats.packed_stacks import join_stacks
from ouzel.formats.problems import by_name, damaged
from ouzel.formats.safetensors import parse_safetensors
from ouzel.formats.source import LocalFile, Source, required_file

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
COMPANIONS = (
    "tokenizer.json",
    "tiktoken.model",
    "tokenizer_config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
)
MAX_CONFIG_BYTES = 4 << 20

_SHARD = re.compile(r"model-\d{5}-of-\d{5}\.safetensors")


def open_safetensors(folder: Path, file_name: str = WEIGHTS) -> Checkpoint:
    """Open the model that `file_name` holds or is a shard of; failing that file, the index's."""
    weight_map = _weight_map(folder, file_name)
    names = sorted(set(weight_map.values())) or [file_name]
    if weight_map and (others := replacing_shards(names, [path.name for path in folder.iterdir()])):
        weight_map, names = {}, others
    shards = [parse_safetensors(_find(folder / name)) for name in names]
    config = read_config(_find(folder / CONFIG))
    companions = {
        name: LocalFile(folder / name) for name in COMPANIONS if os.path.lexists(folder / name)
    }
    tensors = by_name(tensor for shard in shards for tensor in shard)
    if absent := sorted(weight_map.keys() - tensors.keys()):
        raise ModelError(
            f"no shard in {folder} holds {quote_some(absent)}; "
            "download them all again from one release"
        )
    return join_shards(str(folder), config, shards, companions)


def join_shards(
    name: str,
    config: Mapping[str, Any],
    shards: Iterable[list[StoredTensor]],
    companions: Mapping[str, Source],
) -> Checkpoint:
    """Make one model of all its shards, wherever they lie."""
    tensors = join_stacks(by_name(tensor for shard in shards for tensor in shard))
    if settings := config.get("quantization"):
        tensors = join_planes(tensors, settings)
    elif is_compressed(quantization_config(config)):
        tensors = join_compressed(tensors, config)
    elif quantization_config(config):
        tensors = join_scales(tensors, config)
    elif has_modelopt_scales(tensors):
        tensors = join_compressed(tensors, config)
    return Checkpoint(name, "safetensors", config, tensors, companions)


def read_config(source: Source) -> dict[str, Any]:
    """Read config.json, and refuse a model whose tensors do not mean what their types say."""
    config = read_json(source, MAX_CONFIG_BYTES)
    if settings := config.get("quantization"):  # MLX, which repeats it under the other key
        check_quantization(source, settings)
    elif is_compressed(settings := quantization_config(config)):
        check_compression(source, settings)
    elif settings:
        check_quantization_config(source, settings)
    return config


def read_index(source: Source) -> dict[str, str]:
    """Read which shard holds each tensor."""
    weight_map = read_json(source).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise damaged(source, "it has no weight_map")
    for name in weight_map.values():
        if not isinstance(name, str) or not all(map(_is_plain_name, name.split("/"))):
            raise damaged(
                source, f"the shard {quote(name)} is not a file in the same folder or below"
            )
    return weight_map


def replacing_shards(indexed: Collection[str], names: Collection[str]) -> list[str]:
    """The one whole set of shards among `names`, if the index's are all absent.

    Some converters copy the index of the model that they started from.
    """
    if any(name in names for name in indexed):
        return []
    shards = sorted(name for name in names if _SHARD.fullmatch(name))
    return shards if shards and shards == part_names(shards[0]) else []


def optional_files(weight_map: Mapping[str, str]) -> set[str]:
    """The unnumbered files that hold only a vision or audio tower, or the multi-token head."""
    needed = {file for name, file in weight_map.items() if not is_skipped(name)}
    return {file for file in set(weight_map.values()) - needed if len(part_names(file)) == 1}


def _is_plain_name(name: str) -> bool:
    is_hidden_or_rooted = name.startswith(".") or any(mark in name for mark in "\\:")
    return 0 < len(name) < 256 and name.isprintable() and not is_hidden_or_rooted


def _weight_map(folder: Path, file_name: str) -> dict[str, str]:
    """The index's entries, or none where the file stands alone."""
    is_present = os.path.lexists(folder / file_name)
    if is_present and file_name == WEIGHTS:  # as in transformers, this wins over a stale index
        return {}
    is_shard = len(part_names(file_name)) > 1
    if not is_shard and not os.path.lexists(folder / INDEX):
        return {}
    weight_map = read_index(_find(folder / INDEX))
    absent = {file for file in optional_files(weight_map) if not (folder / file).exists()}
    weight_map = {name: file for name, file in weight_map.items() if file not in absent}
    return weight_map if is_shard or not is_present or file_name in weight_map.values() else {}


def _find(path: Path) -> LocalFile:
    return required_file(path, "download it into that folder")
