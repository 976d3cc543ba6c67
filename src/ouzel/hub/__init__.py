"""Finding a model: on disk, in the Hugging Face cache, with another program, or on the hub."""

from ouzel.hub.cache import cache_folder
from ouzel.hub.contents import StoredModel
from ouzel.hub.headers import ModelHeaders
from ouzel.hub.ids import SHORT_NAMES
from ouzel.hub.naming import cached_heads, fetch_head, locate, model_headers, pull
from ouzel.hub.progress import Download, Report

__all__ = [
    "SHORT_NAMES", "Download", "ModelHeaders", "Report", "StoredModel", "cache_folder",
    "cached_heads", "fetch_head", "locate", "model_headers", "pull",
]  # fmt: skip
