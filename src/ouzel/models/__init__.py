"""One short file for each architecture: its config, its forward pass and its names."""

from ouzel.models.registry import Recorded, record_model

__all__ = ["Recorded", "record_model"]
