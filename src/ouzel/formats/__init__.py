"""GGUF, safetensors and MLX headers, as one `Checkpoint`. The weights stay where they lie."""

from ouzel.formats.checkpoint import Checkpoint, Format, Group, StoredTensor, WeightType
from ouzel.formats.decoding import dequantize, read_floats
from ouzel.formats.documents import read_json, read_text
from ouzel.formats.fields import Floats
from ouzel.formats.mirror import Mirror
from ouzel.formats.opening import open_checkpoint
from ouzel.formats.source import LocalFile, Source, drop_from_page_cache
from ouzel.formats.weight_types import WEIGHT_TYPES, require_supported

__all__ = [
    "WEIGHT_TYPES",
    "Checkpoint",
    "Floats",
    "Format",
    "Group",
    "LocalFile",
    "Mirror",
    "Source",
    "StoredTensor",
    "WeightType",
    "dequantize",
    "drop_from_page_cache",
    "open_checkpoint",
    "read_floats",
    "read_json",
    "read_text",
    "require_supported",
]
