"""Finding a model: on disk, in the Hugging Face cache, or on the hub."""

from ouzel.hub.locating import locate

__all__ = ["locate"]
