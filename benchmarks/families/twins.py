"""Folders with a release's tensors, of which only the trunk takes room on the disk."""

import contextlib
import copy
import functools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.families.models import Config
from benchmarks.twin.vocabulary import write_stand_in
from tests.families import Family, folders
from tests.families.family import text_config_of
from tests.families.quantized import hollow_entries
from tests.families.shards import Entry, write_shards

_HOLES = re.compile(r"\.experts\.|put_linear|\.engram\.embed\.|vision|visual|^mtp\.")
_EMBEDDING = re.compile(r"(?<!un)embed(_tokens|dings)?\.weight$")
_EMBEDDING_SLABS = 16  # an untied embedding is read by the row, so the rest can be a hole
_SLAB_VALUES = 1_000_003  # a prime, so that rows differ although the slab repeats
_SPREAD = 0.02  # of a matrix's values
_FP8_POWER = -11  # of two, which scales each block of FP8


@contextlib.contextmanager
def twin(parent: Path, family: Family, config: Config, *, is_filled: bool) -> Iterator[Path]:
    """A folder that is deleted afterwards. Unless it is filled, every tensor is a hole."""
    entries, config = hollow_entries(family, config), copy.deepcopy(config)
    text_config_of(config).pop("engram_compressed_vocab_size", None)  # of the real vocabulary
    if is_filled:
        filled = [n for n in entries if not _HOLES.search(n) or n.endswith("denominator")]
        entries |= {name: _filled(name, entries[name], config) for name in filled}
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="family-", dir=parent) as name:
        folder = Path(name)
        folders.write_config(folder, config)
        write_shards(folder, entries, count=14)
        text_config = text_config_of(config)
        write_stand_in(folder, text_config.get("unpadded_vocab_size") or text_config["vocab_size"])
        yield folder


def _filled(name: str, entry: Entry, config: Config) -> Entry:
    if entry.dtype == "I64":  # each token's experts
        tokens, picks = entry.shape
        table = np.arange(tokens * picks, dtype=np.int64) % config["n_routed_experts"]
        return entry._replace(data=table.tobytes())
    if name.endswith((".scale", "_scale_inv")):
        slab = _slab(entry.dtype, mean=2.0**_FP8_POWER, spread=0)
    elif entry.dtype == "F8_E4M3":
        slab = _slab(entry.dtype, mean=0, spread=_SPREAD / 2.0**_FP8_POWER)
    else:
        slab = _slab(entry.dtype, mean=0.5 * (len(entry.shape) == 1), spread=_SPREAD)
    is_read_by_row = _EMBEDDING.search(name) and not config.get("tie_word_embeddings")
    repeats = _EMBEDDING_SLABS if is_read_by_row else entry.nbytes // len(slab) + 1
    return entry._replace(data=slab, repeats=repeats)


@functools.cache
def _slab(type_name: str, mean: float, spread: float) -> bytes:
    values = torch.normal(mean, spread, (_SLAB_VALUES,), generator=torch.Generator().manual_seed(0))
    return values.to(getattr(torch, folders.TYPES[type_name])).view(torch.uint8).numpy().tobytes()
