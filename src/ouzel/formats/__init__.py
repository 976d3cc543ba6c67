"""GGUF, safetensors and MLX headers, as one `Checkpoint`. The weights stay where they lie."""

from ouzel.formats.checkpoint import Checkpoint as Checkpoint
from ouzel.formats.checkpoint import Floats as Floats
from ouzel.formats.checkpoint import Group as Group
from ouzel.formats.checkpoint import StoredTensor as StoredTensor
from ouzel.formats.checkpoint import WeightType as WeightType
from ouzel.formats.decoding import dequantize as dequantize
from ouzel.formats.decoding import read_factors as read_factors
from ouzel.formats.decoding import read_floats as read_floats
from ouzel.formats.documents import read_json as read_json
from ouzel.formats.documents import read_text as read_text
from ouzel.formats.mirror import Mirror as Mirror
from ouzel.formats.opening import open_checkpoint as open_checkpoint
from ouzel.formats.page_cache import drop_from_page_cache as drop_from_page_cache
from ouzel.formats.page_cache import limit_caching as limit_caching
from ouzel.formats.source import LocalFile as LocalFile
from ouzel.formats.source import Source as Source
from ouzel.formats.weight_types import WEIGHT_TYPES as WEIGHT_TYPES
