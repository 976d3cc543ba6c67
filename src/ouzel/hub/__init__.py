"""Finding a model: on disk, in the Hugging Face cache, with another program, or on the hub."""

from ouzel.hub.cache import cache_folder
from ouzel.hub.ids import SHORT_NAMES
from ouzel.hub.locating import locate, pull
from ouzel.hub.outlines import Outline, outline
from ouzel.hub.progress import Download, Report
from ouzel.hub.stored import StoredModel

__all__ = [
    "SHORT_NAMES", "Download", "Outline", "Report", "StoredModel", "cache_folder", "locate",
    "outline", "pull",
]  # fmt: skip
