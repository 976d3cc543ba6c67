"""A model's headers without its weights: enough to say what it needs before it is downloaded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ouzel.formats import Checkpoint, Source
from ouzel.formats.engram_file import is_table
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.gguf_splits import join_parts
from ouzel.formats.safetensors import parse_safetensors
from ouzel.formats.safetensors_folder import COMPANIONS, CONFIG, join_shards, read_config

# Recording a model reads its small vectors, and divides by some. This is near 1 in any float type.
_FILLER = b"\x3f"


@dataclass(frozen=True)
class ModelHeaders:
    """A local model, or a remote one's headers. It can be pickled, and opens offline."""

    name: str
    open: Callable[[], Checkpoint]  # weights that are not on this machine read as filler
    download_bytes: int = 0  # still to fetch
    path: Path | None = None  # where the model lies, if it is on this machine
    open_tower: Callable[[], Checkpoint] | None = None  # the mmproj file of a remote GGUF model
    lacks_tower: bool = False  # it is a remote GGUF model without one


@dataclass(frozen=True)
class Stub:
    """Stands in for a remote file. It has the real size, and holds filler past its start."""

    name: str
    size: int
    start: Source

    def read(self, offset: int, length: int) -> bytes:
        known_bytes = min(length, self.start.size - offset)
        known = self.start.read(offset, known_bytes) if known_bytes > 0 else b""
        return known.ljust(length, _FILLER)


def open_stubs(name: str, stubs: Mapping[str, Stub]) -> Checkpoint:
    """Open a model from the stubs of its files, which are keyed by file name."""
    if CONFIG not in stubs:
        table = next((file for file in stubs if is_table(file, stubs.__getitem__)), None)
        parts = [parse_gguf(stubs[file]) for file in sorted(stubs) if file != table]
        return join_parts(name, parts, parse_gguf(stubs[table]) if table else None)
    companions = {file: stubs[file] for file in COMPANIONS if file in stubs}
    shards = (parse_safetensors(stubs[file]) for file in stubs if file not in (CONFIG, *COMPANIONS))
    return join_shards(name, read_config(stubs[CONFIG]), shards, companions)
