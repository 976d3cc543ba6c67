"""Stand-ins for remote files of which only the header has been fetched."""

from collections.abc import Mapping
from dataclasses import dataclass

from ouzel.formats import Checkpoint, Source
from ouzel.formats.gguf import parse_gguf
from ouzel.formats.gguf_splits import join_parts
from ouzel.formats.safetensors import parse_safetensors
from ouzel.formats.safetensors_folder import CONFIG, join_shards, read_config

# Recording a model reads its small vectors, and divides by some. This is near 1 in any float type.
_FILLER = b"\x3f"


@dataclass(frozen=True)
class Stub:
    """A source with the real file's size. Past its start it holds filler."""

    name: str
    size: int
    start: Source

    def read(self, offset: int, length: int) -> bytes:
        known_bytes = min(length, self.start.size - offset)
        known = self.start.read(offset, known_bytes) if known_bytes > 0 else b""
        return known.ljust(length, _FILLER)


@dataclass(frozen=True)
class Stubs:
    weights: list[Stub]
    documents: Mapping[str, Stub]  # whole: a folder's config and companions, and none for GGUF

    def open(self, name: str) -> Checkpoint:
        if not self.documents:
            return join_parts(name, [parse_gguf(part) for part in self.weights])
        companions: dict[str, Source] = dict(self.documents)
        config = read_config(companions.pop(CONFIG))
        return join_shards(name, config, map(parse_safetensors, self.weights), companions)
