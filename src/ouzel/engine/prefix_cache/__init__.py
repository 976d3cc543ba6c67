"""The prompt cache: in memory, and on disk where that is asked for."""

from ouzel.engine.prefix_cache.folder import CacheFolder
from ouzel.engine.prefix_cache.identity import identify
from ouzel.engine.prefix_cache.in_memory import PrefixCache
from ouzel.engine.prefix_cache.on_disk import DiskCache

__all__ = ["CacheFolder", "DiskCache", "PrefixCache", "identify"]
