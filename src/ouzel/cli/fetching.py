"""A model for a command, downloaded if need be."""

from pathlib import Path


def fetch(model: str) -> Path:
    from ouzel.hub import locate
    from ouzel.models import check_config

    return locate(model, check_config)
