"""Finding a model: on disk, in the Hugging Face cache, with another program, or on the hub."""

from ouzel.hub.cache import cache_folder
from ouzel.hub.headers import ModelHeaders, model_headers
from ouzel.hub.ids import SHORT_NAMES
from ouzel.hub.locating import locate, pull
from ouzel.hub.progress import Download, Report
from ouzel.hub.stored import StoredModel

__all__ = [
    "SHORT_NAMES", "Download", "ModelHeaders", "Report", "StoredModel", "cache_folder", "locate",
    "model_headers", "pull",
]  # fmt: skip
