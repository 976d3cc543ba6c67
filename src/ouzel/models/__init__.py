"""One short file for each architecture: its config, its forward pass and its names."""

from ouzel.models.registry import Recorded, check_config, family_of, longest_context, record_model

__all__ = ["Recorded", "check_config", "family_of", "longest_context", "record_model"]
