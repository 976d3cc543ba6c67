"""The parts of a published folder that are no part of its language model."""

import re

_SKIPPED = re.compile(
    r"(language_model\.)?(model\.)?(language_model\.)?"
    r"(vision_tower|embed_vision|audio_tower|embed_audio|visual|mtp)\."
)


def is_skipped(name: str) -> bool:
    """Whether a tensor or a module belongs to a tower or to the multi-token head."""
    return _SKIPPED.match(name) is not None
