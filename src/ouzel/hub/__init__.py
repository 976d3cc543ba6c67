"""Finding a model: on disk, in the Hugging Face cache, or on the hub."""

from ouzel.hub.cache import cache_folder
from ouzel.hub.locating import locate
from ouzel.hub.outlines import Outline, outline

__all__ = ["Outline", "cache_folder", "locate", "outline"]
